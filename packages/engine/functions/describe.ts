import * as z from "zod";
import { keyProblem } from "../../core/record/signals.ts";
import type { Manifest, Step } from "../../core/schema/manifest.ts";
import type { Message } from "../../core/schema/messages.ts";
import { checkShape, parseDocument } from "../../core/schema/parse.ts";
import { invalid } from "../../core/values/errors.ts";
import { exactJson, isObject, type Json, type JsonObject } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
import { durationProblem, timeProblem } from "../../core/values/time.ts";
import { wellFormed } from "../../core/values/whole.ts";
import { isFunctionAgent, plainManifest, plainStep } from "../host/agents.ts";
import type { WrittenManifest } from "../host/function-agent.ts";

/*
 * Makes a manifest's step of a call. Each text goes into a variable of the step's own, and a placeholder takes its place.
 * What a placeholder brings in is never read as a template.
 */

export type Described = {
  fields: JsonObject;
  given: JsonObject;
  /** A manifest that was given as an object, under the name that the step has for it. */
  agents?: Record<string, Manifest>;
};

function refuse(field: string, message: string | undefined | false): void {
  if (message) throw invalid("STEP_INVALID", [{ path: field ? [field] : [], message }]);
}

/** A copy, since the function may go on to change what it gave. */
function dataOf(value: unknown, field: string): JsonObject {
  refuse(field, !isObject(value) && "Give an object");
  const text = exactJson(value);
  refuse(field, Buffer.byteLength(text) > LIMITS.valueBytes && "This is larger than the limit of 32 MB for one value");
  const data = wellFormed(JSON.parse(text) as JsonObject);
  refuse(field, checkShape(data, { maxNodes: Number.POSITIVE_INFINITY })?.message);
  return data;
}

const IN_CODE = { when: "an if", outputVariable: "what the call gives", includeInFinalOutput: "return" };

function optionsOf(options: unknown): JsonObject {
  const fields = dataOf(plainStep(options), "");
  for (const [field, instead] of Object.entries(IN_CODE))
    refuse(field, field in fields && `Use ${instead} in place of this`);
  for (const field of ["id", "type"]) refuse(field, field in fields && "The call says this already. Remove it");
  refuse(
    "policies",
    isObject(fields.policies) && "onError" in fields.policies && "Use try and catch in place of onError",
  );
  return fields;
}

function withTexts(fields: JsonObject, names: string[]): Described {
  const given: JsonObject = {};
  for (const name of names) {
    if (typeof fields[name] !== "string") continue;
    given[name.toLowerCase()] = fields[name];
    fields[name] = `{{${name}}}`;
  }
  return { fields, given };
}

const runOptions = z.strictObject({
  effect: z.enum(["read", "idempotent", "irreversible"]).optional(),
  retries: z.int().min(0).max(20).optional(),
  timeoutMs: z.int().positive().max(LIMITS.runStepTimeoutMs).optional(),
});

function describeRun(code: unknown, options: unknown): Described {
  refuse("", typeof code !== "function" && "Give a function that does the work, such as () => crm.create(input)");
  return { fields: options === undefined ? {} : parseDocument(runOptions, options, "STEP_INVALID"), given: {} };
}

const manifestsAmong = (agents: unknown[]): Record<string, Manifest> =>
  Object.fromEntries(
    agents
      .filter((agent) => isObject(agent) && !isFunctionAgent(agent))
      .map((agent) => [(agent as Manifest).id, dataOf(plainManifest(agent as WrittenManifest), "agent") as Manifest]),
  );

function describePrompt(options: unknown): Described {
  const { fields, given } = withTexts(optionsOf(options), ["prompt", "systemPrompt"]);
  refuse("", !fields.prompt && !fields.messages && !fields.history && "Give it a prompt, or messages");
  const parts = (Array.isArray(fields.messages) ? (fields.messages as Message[]) : []).flatMap(
    (one) => one?.content ?? [],
  );
  for (const [at, part] of parts.entries()) {
    if (part?.type !== "text" || typeof part.text !== "string") continue;
    given[`text${at}`] = part.text;
    part.text = `{{text${at}}}`;
  }
  return { fields, given, agents: manifestsAmong([(options as JsonObject).agents ?? []].flat()) };
}

function describeApproval(options: unknown): Described {
  const fields = optionsOf(options);
  refuse("prompt", fields.prompt === "" && "Say what is to be approved");
  return withTexts(fields, ["prompt"]);
}

function describeSleep(time: unknown): Described {
  const fields = optionsOf(time instanceof Date ? { until: time } : isObject(time) ? time : { duration: time ?? null });
  if ("duration" in fields) refuse("duration", durationProblem(fields.duration));
  if ("until" in fields) refuse("until", timeProblem(fields.until));
  return { fields, given: {} };
}

function describeWait(options: unknown): Described {
  const fields = optionsOf(options);
  // A key that is missing by mistake would match the signals that have none.
  if ("key" in (options as object)) refuse("key", keyProblem(fields.key));
  if ("timeout" in fields) refuse("timeout", durationProblem(fields.timeout));
  return withTexts(fields, ["key"]);
}

const describeTool = (tool: unknown, input: unknown = {}): Described => ({
  fields: { ...optionsOf({ tool }), input: "{{input}}" },
  given: { input: dataOf(input, "input") },
});

function describeAgent(agent: unknown, input: unknown = {}, options: unknown = {}): Described {
  const manifestRef = isObject(agent) ? agent.id : (agent as Json);
  refuse("", typeof manifestRef !== "string" && "Give an agent that has an id, or its name");
  const entries = Object.entries(dataOf(input, "input"));
  const variableMappings = Object.fromEntries(entries.map(([key], at) => [key, `value${at}`]));
  return {
    fields: { ...optionsOf(options), manifestRef, variableMappings },
    given: Object.fromEntries(entries.map(([, value], at) => [`value${at}`, value])),
    agents: manifestsAmong([agent]),
  };
}

/** By the name that `step` has for each. Each throws if the call cannot be made. */
export const CALLS = {
  run: { type: "run", describe: describeRun },
  prompt: { type: "prompt", describe: describePrompt },
  tool: { type: "tool", describe: describeTool },
  approval: { type: "approval", describe: describeApproval },
  sleep: { type: "sleep", describe: describeSleep },
  wait: { type: "wait", describe: describeWait },
  agent: { type: "sub-run", describe: describeAgent },
} as const satisfies Record<string, { type: Step["type"]; describe(...given: unknown[]): Described }>;

export type Method = keyof typeof CALLS;

export const methodOf = (type: Step["type"]): string => `step.${type === "sub-run" ? "agent" : type}`;

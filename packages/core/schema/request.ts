import * as z from "zod";
import type { Issue } from "../values/errors.ts";
import { LIMITS } from "../values/limits.ts";
import { count, identifier, json, jsonObject, modelReference, name, unsupported } from "./fields.ts";
import { budget, contract, outerLoop, policyRule } from "./governance.ts";
import { manifest, schemaVersion } from "./manifest.ts";
import { conversationMessage } from "./messages.ts";

export const overrides = z.array(z.strictObject({ key: z.string(), value: json }));

export const givenVariables = z.union([overrides, jsonObject], {
  error: "Write the variables as an object, such as { order: 17 }, or as a list of { key, value }",
});

export const listOf = (given: GivenVariables = []): Overrides =>
  Array.isArray(given)
    ? given
    : Object.entries(given).flatMap(([key, value]) => (value === undefined ? [] : [{ key, value }]));

/** Where a field of the variable at an index of `listOf` was written. */
export const placeIn = (given: GivenVariables, at: number, ...field: Issue["path"]): Issue["path"] =>
  Array.isArray(given) ? [at, ...field] : [listOf(given)[at]?.key ?? at];

export const callback = z.strictObject({
  url: z.url({ protocol: /^https?$/, error: "Give a full http or https URL" }).max(2048),
  events: z.array(name).min(1).max(50).optional().describe("Event types; * stands for any text"),
});

const runFields = {
  runId: identifier.optional(),
  variables: givenVariables.optional(),
  execution: z
    .strictObject({
      mode: z.enum(["sequential", "parallel"]).optional(),
      maxConcurrency: count.max(LIMITS.branches).optional(),
    })
    .optional(),
  budget: budget.optional(),
  messages: z.array(conversationMessage).optional(),
  messagesSignature: unsupported("signed histories"),
};

const agent = z.strictObject({ ref: z.string().min(1).max(1024) });

export const runManifest = z.strictObject({ $schema: z.string().optional(), schemaVersion, agent, ...runFields });

export const runRequest = z.strictObject({
  ...runFields,
  manifest: manifest.optional(),
  agent: agent.optional(),
  agents: z.record(z.string(), manifest).optional().describe("Manifests that references in this run resolve to first"),
  goal: z
    .string()
    .min(1)
    .optional()
    .describe("The run's one user message, and the variable `goal` where it is declared"),
  model: modelReference.optional().describe("Replaces every model in the run"),
  stream: z.boolean().optional(),
  timeoutMs: count.optional(),
  maxSteps: count.optional(),
  loop: outerLoop.optional(),
  contract: contract.optional(),
  policy: z.array(policyRule).optional().describe("Rules that hold on top of the host's"),
  metadata: jsonObject.optional(),
  callback: callback.optional(),
  configuration: unsupported("provider settings in a request", "Put them in the server's config file"),
});

export const resumeRequest = z.strictObject({
  budget: budget.optional(),
  callId: z.string().min(1).max(200).optional().describe("The call that this answers, from error.details"),
  decidedBy: name.optional().describe("Who settled it. Kept in the log beside the id of the key"),
  ifAttempt: z.int().min(1).optional().describe("The run's attempt as you saw it. If it has moved on, this is refused"),
  outcome: z
    .union([z.strictObject({ output: json }), z.strictObject({ error: z.string().min(1) })])
    .optional()
    .describe("What the call with an unknown outcome really did"),
  retry: z.boolean().optional().describe("Allows the call with an unknown outcome to run again"),
});

export const forkRequest = runRequest.pick({ manifest: true, agent: true, agents: true, variables: true }).extend({
  from: z
    .string()
    .min(1)
    .max(1024)
    .optional()
    .describe("The step to run again from. Without it, a failed run is taken over"),
  dryRun: z.boolean().optional().describe("Only says what would be kept and repeated"),
});

export type ForkRequest = z.infer<typeof forkRequest>;
export type Overrides = z.infer<typeof overrides>;
export type GivenVariables = z.infer<typeof givenVariables>;
export type Callback = z.infer<typeof callback>;
export type RunManifest = z.infer<typeof runManifest>;
export type RunRequest = z.infer<typeof runRequest>;
export type ResumeRequest = z.infer<typeof resumeRequest>;

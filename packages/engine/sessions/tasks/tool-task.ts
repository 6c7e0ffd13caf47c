import type { Outcome, Question } from "../../../core/record/inputs.ts";
import type { Fields } from "../../../core/sessions/event-schema.ts";
import { asResponse, createEventActions } from "../../../core/sessions/events.ts";
import { agentToolOf } from "../../../core/sessions/turn.ts";
import { isObject, type JsonObject } from "../../../core/values/json.ts";
import type { Tool, ToolContext } from "../../host/tool.ts";
import { conceal } from "../../net/redact.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { callTool } from "../../tasks/tool.ts";
import { describeThrown, isFatal } from "../../tools/tool-error.ts";
import { toolOfAgent } from "../agents/built-in-tools.ts";
import { Context } from "../agents/context.ts";
import { firstAnswer } from "../agents/plugin.ts";
import { checkDraft } from "../store/drafts.ts";
import { type ActiveAgent, activeAgentOf, extraToolsOf, routeFor } from "./active-agent.ts";
import { searchFor } from "./search.ts";

/** What one attempt found out, beside its result. A call to an agent has two, one on each `side` of that agent's run. */
type Attempt = { ran: boolean; question?: Question; side?: "before" | "after"; delegates?: boolean };

/** A confirmation's payload, or the name of the credential that the user has sent. */
export type Consent = { payload?: unknown; credentialKey?: string };

function questionOf({ actions, functionCallId = "" }: Context): Question | undefined {
  const authConfig = actions.requestedAuthConfigs[functionCallId] as JsonObject | undefined;
  if (authConfig) return { reason: "The tool needs a credential.", details: { authConfig } };
  const { hint, payload } = actions.requestedToolConfirmations[functionCallId] ?? {};
  return hint === undefined ? undefined : { reason: hint || undefined, details: { payload } as JsonObject };
}

async function execute(
  { plugins, context, own }: ActiveAgent,
  tool: Tool,
  args: Fields,
  invoke: Tool["execute"],
  attempt: Attempt,
): Promise<unknown> {
  const params = { tool, toolArgs: args, toolContext: context };
  let result: unknown;
  if (attempt.side !== "after") {
    result = await firstAnswer(plugins, "beforeToolCallback", params);
    result ??= await own("beforeToolCallback", { tool, args, context });
  }
  if (result === undefined && !questionOf(context)) {
    attempt.delegates = attempt.side === "before" || undefined;
    if (attempt.delegates) return undefined;
    attempt.ran = true;
    try {
      result = await invoke(args, context as Context & ToolContext);
    } catch (thrown) {
      if (isFatal(thrown)) throw thrown;
      const error = thrown instanceof Error ? thrown : new Error(describeThrown(thrown));
      result = await firstAnswer(plugins, "onToolErrorCallback", { ...params, error });
      if (result === undefined) throw error;
    }
  }
  const waits = tool.isLongRunning && result === undefined;
  attempt.question =
    questionOf(context) ??
    (waits
      ? { reason: "The tool's result is to come from the client.", details: { longRunning: true }, isResult: true }
      : undefined);
  if (attempt.question) return undefined;
  const response = asResponse(result);
  const replaced = await firstAnswer(plugins, "afterToolCallback", { ...params, result: response });
  return asResponse(replaced ?? (await own("afterToolCallback", { tool, args, context, response })) ?? response);
}

/** Fields that say what kind of credential it is, and whose values are ordinary words. */
const DESCRIPTIVE = /^(authType|scheme|scopes?|tokenType|username)$/;

function secretsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  const inner = typeof value === "object" && value ? Object.entries(value) : [];
  return inner.flatMap(([key, field]) => (DESCRIPTIVE.test(key) ? [] : secretsIn(field)));
}

/** Takes the credentials that the code has seen out of all that its task is about to store. */
export function withoutCredentials(outcome: Outcome, context: Context): Outcome {
  const secrets = secretsIn(Context.credentialsSeen(context));
  // The outcome's own field names are not the user's text, and a short password could be one of them.
  const fields = Object.entries(outcome).map(([key, value]) => [key, key === "type" ? value : conceal(value, secrets)]);
  return secrets.length ? Object.fromEntries(fields) : outcome;
}

async function applyConsent({ log, task }: Assignment<"tool">, context: Context): Promise<void> {
  const { decision } = task.job;
  if (!decision) return;
  const response = await log.read((values) => values.get(decision));
  const { payload, credentialKey } = (isObject(response) ? response : {}) as Consent;
  if (credentialKey) await context.loadCredential({ credentialKey });
  else context.toolConfirmation = { hint: "", confirmed: true, payload };
}

/** The engine's own tool task, with the session in the tool's context and hooks around the call. */
export async function callToolInTurn(assignment: Assignment<"tool">): Promise<Outcome> {
  const active = await activeAgentOf(assignment);
  const { context } = active;
  const { actions } = context;
  await applyConsent(assignment, context);
  const { engine, plan, log, task } = assignment;
  const { verdict } = await log.read((values) => values.get(task.job.call));
  const called = verdict.do === "delegate" ? agentToolOf(plan, verdict.agent) : undefined;
  const reported = await log.read((values) => task.job.reported && structuredClone(values.get(task.job.reported)));
  const attempt: Attempt = { ran: false, side: called && (reported ? "after" : "before") };
  let kept: Pick<Extract<Outcome, { type: "result" }>, "actions" | "sets" | "ends"> = {};
  const outcome = await callTool(assignment, {
    tools: called ? [toolOfAgent(called, reported)] : await extraToolsOf(active, engine.host.module.tools),
    wrappers: ["result", "results"],
    async execute(tool, input, given, invoke) {
      Object.assign(context, given, searchFor(assignment), { functionCallId: given.toolCallId });
      const result = await execute(active, tool, input as Fields, invoke, attempt);
      // Reached only by a call that did not throw, so a failed one changes no state.
      const done = { ...actions, requestedAuthConfigs: {}, requestedToolConfirmations: {} };
      kept = {
        actions: createEventActions(checkDraft({ actions: done }).actions),
        sets: routeFor(active, actions),
        ends: actions.skipSummarization || actions.transferToAgent !== undefined,
      };
      return result;
    },
  });
  if (outcome.type !== "result") return withoutCredentials(outcome, context);
  const { question, delegates } = outcome.error ? ({} as Attempt) : attempt;
  const details = { rejected: !attempt.ran && !!outcome.error };
  return withoutCredentials(
    { ...outcome, ...kept, question, delegates, free: !attempt.ran || !!called, details },
    context,
  );
}

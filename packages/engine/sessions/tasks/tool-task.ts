import type { Outcome, Question } from "../../../core/record/inputs.ts";
import { isObject, type JsonObject } from "../../../core/values/json.ts";
import { conceal } from "../../host/redact.ts";
import type { Tool, ToolContext } from "../../host/tool.ts";
import { asResponse } from "../../host/tool.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { callTool } from "../../tasks/tool.ts";
import { describeThrown } from "../../tools/tool-error.ts";
import { builtInTools } from "../agents/built-in-tools.ts";
import { Context } from "../agents/context.ts";
import { firstAnswer } from "../agents/plugin.ts";
import type { Values } from "../store/event.ts";
import { draftNotice, openScene, routeFor, type Scene } from "../turns/scene.ts";

/** What one attempt found out, beside its result. */
type Attempt = { ran: boolean; question?: Question };

/** A confirmation's payload, or the name of the credential that the user has sent. */
export type Consent = { payload?: unknown; credentialKey?: string };

function questionOf({ actions, functionCallId = "" }: Context): Question | undefined {
  const authConfig = actions.requestedAuthConfigs[functionCallId] as JsonObject | undefined;
  if (authConfig) return { reason: "The tool needs a credential.", details: { authConfig } };
  const { hint, payload } = actions.requestedToolConfirmations[functionCallId] ?? {};
  return hint === undefined ? undefined : { reason: hint || undefined, details: { payload } as JsonObject };
}

async function execute(
  { plugins, context, own }: Scene,
  tool: Tool,
  args: Values,
  invoke: Tool["execute"],
  attempt: Attempt,
): Promise<unknown> {
  const params = { tool, toolArgs: args, toolContext: context };
  let result: unknown = await firstAnswer(plugins, "beforeToolCallback", params);
  result ??= await own("beforeToolCallback", { tool, args, context });
  if (result === undefined && !questionOf(context)) {
    attempt.ran = true;
    try {
      result = await invoke(args, context as Context & ToolContext);
    } catch (thrown) {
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
  const scene = await openScene(assignment);
  const { context } = scene;
  const { actions } = context;
  await applyConsent(assignment, context);
  const attempt: Attempt = { ran: false };
  let kept: Pick<Extract<Outcome, { type: "result" }>, "notices" | "sets" | "ends"> = {};
  const outcome = await callTool(assignment, {
    tools: builtInTools(scene.placed, assignment.engine.host.module.tools),
    wrappers: ["result", "results"],
    async execute(tool, input, given, invoke) {
      Object.assign(context, given, { functionCallId: given.toolCallId });
      const result = await execute(scene, tool, input as Values, invoke, attempt);
      // Reached only by a call that did not throw, so a failed one changes no state.
      const done = { ...actions, requestedAuthConfigs: {}, requestedToolConfirmations: {} };
      kept = {
        notices: [draftNotice({ actions: done }, { toolCallId: given.toolCallId })],
        sets: routeFor(scene, actions),
        ends: actions.skipSummarization || actions.transferToAgent !== undefined,
      };
      return result;
    },
  });
  if (outcome.type !== "result") return withoutCredentials(outcome, context);
  const question = outcome.error ? undefined : attempt.question;
  return withoutCredentials(
    { ...outcome, ...kept, question, free: !attempt.ran, details: { rejected: !attempt.ran && !!outcome.error } },
    context,
  );
}

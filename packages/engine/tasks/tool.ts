import type { Outcome } from "../../core/record/inputs.ts";
import type { Call } from "../../core/record/results.ts";
import { TOOL_FATAL } from "../../core/record/run.ts";
import { idempotencyKeyOf } from "../../core/record/tasks.ts";
import { checkShape } from "../../core/schema/parse.ts";
import { nodeAt } from "../../core/schema/program.ts";
import { maskFieldsOf } from "../../core/steps/prompt/calls.ts";
import { failure, messageOf } from "../../core/values/errors.ts";
import { canonical, exactJson, isObject, type Json, type JsonObject } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
import { mask, REDACTED } from "../../core/values/mask.ts";
import type { Tool, ToolContext } from "../host/tool.ts";
import { stackOf } from "../net/stack.ts";
import type { Assignment } from "../runs/assignment.ts";
import { barRepeat, isBarred, notRepeated } from "../runs/effects.ts";
import { traceparentOf } from "../telemetry/ids.ts";
import { hostNameOf, offerOf, parseInput, toolsNamed } from "../tools/catalog.ts";
import { readsMasked } from "../tools/policy.ts";
import { describeThrown, effectOfThrow, isFatal } from "../tools/tool-error.ts";
import { asSeen, denial, rulingFor } from "../tools/vet.ts";
import { withoutSecrets } from "./secrets.ts";

const MAX_ERROR_LENGTH = 4000;

type Result = Extract<Outcome, { type: "result" }>;

/** An MCP tool's text may say in other words what a mask hides in its structured content, so it goes too. */
function maskAll(output: Json, maskFields: string[]): Json {
  const masked = mask(output, maskFields);
  if (!maskFields.length || !isObject(masked) || !("_content" in masked)) return masked;
  return canonical(masked) === canonical(output) ? masked : { ...masked, _content: REDACTED };
}

function resultOf(returned: unknown, maskFields: string[]): Result {
  const unusable = (code: string, why: string): Result => ({
    type: "result",
    error: failure(code, `The tool ran, but its result ${why}`),
  });
  try {
    const text = exactJson(returned);
    if (Buffer.byteLength(text) > LIMITS.valueBytes)
      return unusable("VALUE_TOO_LARGE", "is larger than the limit of 32 MB for one value.");
    const output = JSON.parse(text) as Json;
    const issue = checkShape(output, { maxNodes: Number.POSITIVE_INFINITY });
    return issue
      ? unusable("TOOL_RESULT_INVALID", `cannot be stored: ${issue.message}`)
      : { type: "result", output: maskAll(output, maskFields) };
  } catch (error) {
    return unusable("TOOL_RESULT_INVALID", `is not JSON: ${messageOf(error)}`);
  }
}

/** Lets a caller supply tools of its own, and stand between the step and the tool. */
export interface ToolHooks {
  tools: Tool[];
  /** The keys under which `execute` may put the tool's result. Masks hold there too. */
  wrappers: string[];
  /** It reaches the tool through `invoke` alone, so that what the tool did is known whatever it makes of that. */
  execute(tool: Tool, input: unknown, context: ToolContext, invoke: Tool["execute"]): Promise<unknown>;
}

/** Masks and credentials are looked for in the whole message, since a cut could leave half of one. */
function explain({ engine }: Assignment<"tool">, thrown: unknown, maskFields: string[]): string {
  const outcome = withoutSecrets(engine.host, { type: "unknown", cause: mask(describeThrown(thrown), maskFields) });
  return `The tool failed: ${"cause" in outcome ? outcome.cause.slice(0, MAX_ERROR_LENGTH) : ""}`;
}

async function execute(
  assignment: Assignment<"tool">,
  call: Call,
  tool: Tool,
  input: unknown,
  hooks?: ToolHooks,
): Promise<{ outcome: Outcome; mustNotRepeat?: boolean }> {
  const { run, plan, task, signal, timer } = assignment;
  const context = {
    runId: run.runId,
    tenant: run.tenant,
    stepId: nodeAt(plan.program, task.owner.step).step.id,
    toolCallId: call.id,
    idempotencyKey: idempotencyKeyOf(run, task),
    traceparent: traceparentOf(run, plan.settings, task),
    signal,
  };
  let threw = undefined as { error: unknown; effect: ReturnType<typeof effectOfThrow> } | undefined;
  const invoke: Tool["execute"] = async (...given) => {
    // A hook may have taken up all of the call's time.
    signal.throwIfAborted();
    timer.acted = true;
    try {
      return await tool.execute(...given);
    } catch (error) {
      threw = { error, effect: effectOfThrow(error) };
      throw error;
    }
  };
  const own = maskFieldsOf(call);
  const maskFields = [...own, ...(hooks?.wrappers ?? []).flatMap((key) => own.map((field) => `${key}.${field}`))];
  const outcome = await Promise.resolve(
    hooks ? hooks.execute(tool, input, context, invoke) : invoke(input, context),
  ).then(
    (returned) => resultOf(returned, maskFields),
    (error: unknown): Result => ({
      type: "result",
      error: failure(isFatal(error) ? TOOL_FATAL : "TOOL_FAILED", explain(assignment, error, own)),
      repeatable: threw && !isFatal(error) && (!task.job.once || threw.effect === "none"),
      stack: stackOf(error),
    }),
  );
  if (!task.job.once || !timer.acted || threw?.effect === "none") return { outcome };
  if (threw?.effect === "unknown") {
    const cause = `${explain(assignment, threw.error, own).slice(0, 500).replace(/\.$/, "")}.`;
    return { outcome: { type: "unknown", cause, stack: stackOf(threw.error) } };
  }
  return { outcome, mustNotRepeat: threw !== undefined || outcome.error !== undefined };
}

/** Whatever fails before the tool is reached has had no effect, and is neither billed nor in doubt. */
export async function callTool(assignment: Assignment<"tool">, hooks?: ToolHooks): Promise<Outcome> {
  const { engine, run, plan, log, task, signal, timer } = assignment;
  const call = await log.read((values) => values.get(task.job.call));
  const input = await log.read((values) => values.get(call.input) as JsonObject);
  const tool =
    hooks?.tools.find(({ name }) => name === call.name) ??
    (await toolsNamed(engine.host, plan.program.manifest, call.name, run.tenant))[0];
  if (!tool) {
    const message = `The call was not run: "${call.name}" is no longer among the tools.`;
    return { type: "failed", error: failure("TOOL_NOT_DEPLOYED", message) };
  }

  // The schema and the policy may have changed while the call waited for approval.
  const parsed = call.masked
    ? { value: structuredClone(input) }
    : await parseInput({ tool, offer: offerOf(tool) }, input);
  if ("problem" in parsed)
    return { type: "failed", error: failure("TOOL_INPUT_INVALID", `The arguments are invalid: ${parsed.problem}`) };
  const seen = asSeen(parsed.value, input);
  const { applied } = rulingFor(assignment, call.name, seen, tool);
  const deny = applied.find(
    (rule) => rule.effect === "deny" && !(call.masked && readsMasked(rule, maskFieldsOf(call))),
  );
  if (deny) return { type: "failed", error: denial(deny, call.name) };
  const made = { tool: hostNameOf(tool), input: seen, idempotencyKey: idempotencyKeyOf(run, task) };
  const isAllowed = Boolean(task.repeats);
  if (task.job.once && !(isAllowed && task.job.again) && (await isBarred(engine, run, made, isAllowed))) {
    // A model can go on without the call. A tool step cannot, so the operator who resumed it must say what happened.
    return task.job.again
      ? { type: "unknown", cause: "This call failed before." }
      : { type: "failed", error: notRepeated() };
  }

  signal.throwIfAborted();
  if (task.job.once) timer.checkLease();
  const { outcome, mustNotRepeat } = await execute(assignment, call, tool, parsed.value, hooks);
  if (!mustNotRepeat || signal.aborted) return outcome;
  // The tool has ended, so what is left is the store's time and not its own.
  timer.end = Number.POSITIVE_INFINITY;
  return barRepeat(engine, run, made, timer.leaseEnd).then(
    () => outcome,
    (): Outcome => ({ type: "unknown", cause: "The tool failed, and the store could not take note of that." }),
  );
}

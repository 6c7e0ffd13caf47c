import type { Outcome } from "../../core/record/inputs.ts";
import { idempotencyKeyOf } from "../../core/record/tasks.ts";
import type { ToolStep } from "../../core/schema/manifest.ts";
import type { Node } from "../../core/schema/program.ts";
import { nodeAt } from "../../core/schema/program.ts";
import { failure, messageOf, StepwellError } from "../../core/values/errors.ts";
import type { Json, JsonObject } from "../../core/values/json.ts";
import { exactJson, own } from "../../core/values/json.ts";
import { metered, renderJson } from "../../core/values/template.ts";
import type { Host, UserFunction } from "../host/host.ts";
import type { ToolContext } from "../host/tool.ts";
import { stackOf } from "../net/stack.ts";
import type { Assignment } from "../runs/assignment.ts";
import { variablesOf } from "../runs/transcript.ts";
import { traceparentOf } from "../telemetry/ids.ts";
import { effectOfThrow } from "../tools/tool-error.ts";
import { vetCall } from "../tools/vet.ts";
/** What every function is given. In a turn, its context has these too. */
export type FunctionContext = Omit<ToolContext, "toolCallId">;

/** Calls a function, and makes an outcome of what it gives. */
export type Invoke = (code: UserFunction, context: FunctionContext, input: Json | undefined) => Promise<Outcome>;

const invokePlain: Invoke = async (code, context, input) => ({
  type: "result",
  output: JSON.parse(exactJson(await code(context, input))) as Json,
});

export function functionNamed({ module }: Host, name: string): UserFunction {
  const found = own(module.functions, name);
  if (found) return found;
  throw new StepwellError(
    "invalid",
    "FUNCTION_NOT_FOUND",
    `The engine's module has no function "${name}". ${EXPORT_CODE}`,
  );
}

export const EXPORT_CODE =
  "For a deployment, write `export const { tools, functions, plugins } = moduleOf(app)` and deploy again.";

/** The step's variables, as a copy that its code may change. */
export const givenTo = async ({ log, task }: Assignment<"function">): Promise<{ input?: Json; output?: Json }> =>
  structuredClone(await log.read((values) => values.get<JsonObject>({ fields: values.get(task.job.bindings) })));

/** A tool step begins with the check that a model's call gets from the model's task. */
async function proposeCall(assignment: Assignment<"function">, node: Node<ToolStep>): Promise<Outcome> {
  const { plan, log, task } = assignment;
  const input = await log.read((values) =>
    renderJson(node.step.input ?? {}, metered(variablesOf(values, plan, node, values.get(task.job.bindings)).lookup)),
  );
  const call = { id: `call_${task.id}`, name: node.step.tool, input };
  return { type: "result", output: await vetCall(assignment, node.step, call), free: true };
}

/** An irreversible function that throws may have acted, so it is in doubt unless it says that it has not. */
export async function callFunction(assignment: Assignment<"function">, invoke = invokePlain): Promise<Outcome> {
  const { engine, run, plan, task, signal, timer } = assignment;
  const node = nodeAt(plan.program, task.owner.step);
  if (node.step.type === "tool") return proposeCall(assignment, node as Node<ToolStep>);
  const { id: stepId, name = stepId } = node.step;
  const code = functionNamed(engine.host, `${name}.run`);
  const { input } = await givenTo(assignment);
  const { runId, tenant } = run;
  const [idempotencyKey, traceparent] = [idempotencyKeyOf(run, task), traceparentOf(run, plan.settings, task)];

  signal.throwIfAborted();
  if (task.job.once) timer.checkLease();
  timer.acted = true;
  try {
    return await invoke(code, { runId, tenant, stepId, idempotencyKey, traceparent, signal }, input);
  } catch (error) {
    const [message, stack] = [`The node "${stepId}" threw: ${messageOf(error)}`, stackOf(error)];
    if (task.job.once && effectOfThrow(error) !== "none")
      return { type: "unknown", cause: `${message.replace(/\.$/, "")}.`, stack };
    return { type: "failed", error: { ...failure("NODE_FAILED", message), retryable: true }, stack };
  }
}

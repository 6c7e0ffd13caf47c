import * as z from "zod";
import type { EventType } from "../../../core/record/events.ts";
import { isActive, type Run } from "../../../core/record/run.ts";
import { type Node, nodeAt } from "../../../core/schema/program.ts";
import { START } from "../../../core/values/cursor.ts";
import type { Engine } from "../../host/engine.ts";
import { maybe, runError } from "../../host/shapes.ts";
import { LogReader } from "../../store/log.ts";

export const stepView = z.object({
  stepId: z.string(),
  stepPath: z.string(),
  type: z.string(),
  status: z
    .enum(["pending", "running", "completed", "kept", "skipped", "failed", "stopped"])
    .describe("For a step in a loop, that of its last execution, unless another has failed the run"),
  completions: z.int().describe("How often it has completed in this run"),
  error: runError.optional(),
  handled: z.boolean().optional().describe("The run went on past the error"),
  childRunId: maybe.describe("Its last sub-run"),
  threw: z
    .object({ message: maybe, stack: z.string() })
    .optional()
    .describe("Where its code last threw, for the operator"),
});

export type StepView = z.infer<typeof stepView>;

const STATUS_AFTER: Partial<Record<EventType, StepView["status"]>> = {
  "step.started": "running",
  "step.skipped": "skipped",
  "step.kept": "kept",
  "step.completed": "completed",
  "step.failed": "failed",
  "step.closed": "stopped",
};

/** How each step stands, in the manifest's order, or for a function in the order in which they began. */
export async function showSteps(engine: Engine, run: Run, isOperator = false): Promise<StepView[]> {
  const log = new LogReader(engine, run);
  const { program, settings } = await log.plan();
  const viewOf = ({ step, path }: Node): StepView => ({
    stepId: step.id,
    stepPath: path,
    type: step.type,
    status: "pending",
    completions: 0,
  });
  const listed = program.nodes.filter((node) => node !== program.summarizer);
  const steps = new Map(listed.map((node) => [node.key, viewOf(node)]));
  for await (const { events } of log.commits(START)) {
    for (const { type, owner, data = {}, slots } of events) {
      if (type === "run.resumed")
        for (const step of steps.values())
          if (step.error && !step.handled) Object.assign(step, { status: "running", error: undefined });
      if (run.function && owner && !steps.has(owner.step)) steps.set(owner.step, viewOf(nodeAt(program, owner.step)));
      const [step, status] = [owner && steps.get(owner.step), STATUS_AFTER[type]];
      if (type === "loop.iteration.failed")
        for (const inner of steps.values())
          if (inner.error && inner.stepPath.startsWith(`${step?.stepPath}/`)) inner.handled = true;
      if (step && type === "sub-run.started") step.childRunId = data.childRunId;
      if (step && status) Object.assign(step, { status, error: data.error, handled: data.handled || undefined });
      if (step && type === "step.completed") step.completions += 1;
      const { stack } = slots ?? {};
      if (step && stack && isOperator)
        step.threw = { message: data.error?.message, stack: String(await log.read((values) => values.get(stack))) };
    }
  }
  const all = [...steps.values()];
  for (const step of all) if (step.status === "running" && run.stop && !isActive(run.status)) step.status = "stopped";
  // The steps of the host's agents are not shown to a tenant before they begin.
  return settings.confidential ? all.filter(({ status }) => status !== "pending") : all;
}

import type { Run } from "../../packages/core/record/run.ts";
import { type History, isSettlement, resolvedTask } from "./history.ts";
import { isMishap, rootOf } from "./operator.ts";
import { type Seen, timeless } from "./outside.ts";

/** The events in which an operator gives the answer to a webhook or a function. */
function attested({ run, events }: History) {
  const tasks = events.flatMap(({ type, data }) =>
    /^(webhook.attempt|function).started$/.test(type) ? [data?.taskId] : [],
  );
  return events.filter((event) => event.data?.answer === "output" && tasks.includes(resolvedTask(run, event)));
}

/** What a tree of runs came to: all that must be the same with faults as without, and side by side as in sequence. */
export function outcomeOf(root: Run, tree: History[], seen: Seen) {
  const ids = new Set(tree.map(({ run }) => run.runId));
  const events = tree.flatMap((history) => history.events);
  return {
    stopReason: root.stopReason,
    error: root.stop?.error?.code,
    output: timeless(tree.find(({ run }) => run === root)?.output),
    runs: tree.length,
    answers:
      events.filter((event) => isSettlement(event) || event.type === "model.tool.completed").length +
      tree.flatMap(attested).length,
    effects: [...new Set(seen.effects.filter(({ runId }) => ids.has(runId)).map(({ ticket }) => ticket))].sort(),
  };
}

export type Outcome = ReturnType<typeof outcomeOf>;

export const treeOf = (root: Run, histories: History[]): History[] =>
  histories.filter(({ run }) => rootOf(run) === root.runId);

/** A mishap was announced and then became data, for a model or for `onError: continue`, so the result may differ. */
export const absorbedMishap = (tree: History[]): boolean =>
  tree.some(({ events }) =>
    events.some(
      ({ type, data }) =>
        (type === "model.tool.completed" ||
          type === "loop.iteration.failed" ||
          (type === "step.failed" && data?.handled)) &&
        isMishap((data?.error as { code: string } | undefined)?.code),
    ),
  );

/** A step failed or ended its run. How far the steps beside it had come by then is a matter of timing. */
export const wasCutShort = (tree: History[]): boolean =>
  tree.some(({ events }) =>
    events.some(({ type, data }) => (type === "step.failed" && !data?.handled) || data?.code === "RUN_ENDED_BY_STEP"),
  );

import { done, type StepType } from "../record/step.ts";
import type { SequenceStep } from "../schema/turn-steps.ts";
import { findSlot } from "../values/scope.ts";
import { abandonBlock, emptyBlock, pollBlock } from "./block.ts";

/** Several steps where a graph wants one. Of the variables that they set, only `route` is seen outside. */
export const sequenceStep: StepType<SequenceStep> = {
  begin: () => emptyBlock(),

  poll({ change, node, owner, scopes, variables, fanOut }, block) {
    if (!node.children.length) return done(variables.slot("input"));
    const progress = pollBlock(change, node.children, block, { scopes, fanOut, parentFrame: owner.frame });
    const route = progress && "done" in progress && findSlot(change.values, [block.scope], "route");
    if (route) variables.set(["route"], route);
    return progress;
  },

  abandon({ change, scopes }, block) {
    abandonBlock(change, block, scopes);
  },
};

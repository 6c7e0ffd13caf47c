import type { GraphState } from "../record/frames.ts";
import { type At, done, failed, type StepType } from "../record/step.ts";
import { hasRoom } from "../record/tree-limits.ts";
import type { GraphEdge, GraphStep } from "../schema/turn-steps.ts";
import { failure } from "../values/errors.ts";
import { own } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import { findSlot } from "../values/scope.ts";
import type { Slot } from "../values/slots.ts";
import { abandonBlock, emptyBlock, pollBlock } from "./block.ts";

type GraphAt = At<GraphStep>;

const NOTHING: Slot = { is: null };

function edgesTaken({ change, node }: GraphAt, from: string | undefined, route: Slot | undefined): GraphEdge[] {
  const routes = route ? [change.values.get(route)].flat().map(String) : [];
  const leaving = node.step.edges.filter((edge) => edge.from === from);
  const matched = leaving.filter((edge) => edge.routes?.some((one) => routes.includes(one)));
  return leaving.filter((edge) => matched.includes(edge) || (edge.otherwise ? !matched.length : !edge.routes));
}

function reach({ node: { step } }: GraphAt, state: GraphState, { from = "START", to }: GraphEdge, output: Slot): void {
  const index = step.steps.findIndex(({ id }) => id === to);
  let input = output;
  if (to !== undefined && step.joins?.includes(to)) {
    const arrived = { ...state.arrived[index], [from]: output };
    state.arrived[index] = arrived;
    if (step.edges.some((edge) => edge.to === to && !own(arrived, edge.from ?? "START"))) return;
    delete state.arrived[index];
    input = { fields: arrived };
  }
  if (step.maxVisits !== undefined) {
    state.counts[index] = (state.counts[index] ?? 0) + 1;
    if (state.counts[index] > step.maxVisits) return;
  }
  state.visits.push({ index, input });
}

function leave(at: GraphAt, state: GraphState, from: string | undefined, output: Slot, route: Slot | undefined): void {
  const taken = edgesTaken(at, from, route);
  for (const edge of new Map(taken.map((one) => [one.to, one])).values()) {
    if (edge.to !== undefined) reach(at, state, edge, output);
    else if (route) at.variables.set(["route"], route);
  }
}

/** Visits in waiting lie in the record, and a cycle that fans out doubles them each time round. */
const MAX_VISITS_WAITING = 16 * LIMITS.branches;

/** Steps joined by edges. Its output is that of the last step to give one. */
export const graphStep: StepType<GraphStep> = {
  begin(at) {
    const state: GraphState = { visits: [], counts: {}, arrived: {} };
    leave(at, state, undefined, at.variables.slot("input") ?? NOTHING, at.variables.slot("route"));
    return state;
  },

  poll(at, state) {
    const { change, node, owner, scopes } = at;
    const { run } = change;
    for (;;) {
      for (const visit of state.visits.filter(({ block }) => block)) {
        const { index, block = emptyBlock() } = visit;
        const children = node.children.slice(index, index + 1);
        const fanOut = at.fanOut * Math.min(state.visits.length, node.step.maxConcurrency ?? LIMITS.branches);
        const progress = pollBlock(change, children, block, { scopes, fanOut, parentFrame: owner.frame });
        if (!progress) continue;
        if (!("done" in progress)) return progress;
        state.visits = state.visits.filter((other) => other !== visit);
        state.last = progress.output ?? state.last;
        const route = findSlot(change.values, [block.scope], "route");
        leave(at, state, children[0]?.step.id, progress.output ?? NOTHING, route);
      }
      if (!state.visits.length) return done(state.last);
      if (state.visits.length > MAX_VISITS_WAITING) {
        const message = `The edges of "${node.step.id}" lead to more steps than a run may take. Give its cycles a way out.`;
        return failed(failure("ITERATION_LIMIT_EXCEEDED", message));
      }

      const next = state.visits.find(({ block }) => !block);
      const running = state.visits.filter(({ block }) => block).length;
      const full = running >= (node.step.maxConcurrency ?? LIMITS.branches) || (running > 0 && !hasRoom(run));
      if (!next || full || !change.mayBegin()) return undefined;
      run.iterations = (run.iterations ?? 0) + 1;
      next.block = { ...emptyBlock(), scope: { vars: { input: next.input } } };
    }
  },

  abandon({ change, scopes }, state) {
    for (const { block } of state.visits) if (block) abandonBlock(change, block, scopes);
  },
};

import type { Block, Iteration, LoopState } from "../record/frames.ts";
import { tooLarge } from "../record/results.ts";
import type { Stop } from "../record/run.ts";
import { isOwnFault } from "../record/run.ts";
import { type At, done, failed, type Progress, type StepType } from "../record/step.ts";
import { hasRoom } from "../record/tree-limits.ts";
import { Variables } from "../record/variables.ts";
import type { LoopStep } from "../schema/manifest.ts";
import { EVERYTHING, loopPaths, type Node, nodeAt } from "../schema/program.ts";
import { failure } from "../values/errors.ts";
import { type Path, parsePath, parseReference, rootOf } from "../values/paths.ts";
import { allSlots, type Scope, setSlots } from "../values/scope.ts";
import { type Slot, sizeOf } from "../values/slots.ts";
import { abandonBlock, emptyBlock, pollBlock } from "./block.ts";
import { itemAt, readSource, storeItems } from "./loop-source.ts";

type LoopAt = At<LoopStep>;

const seenFrom = ({ change, node, scopes }: LoopAt, scope: Scope): Variables =>
  new Variables(change.values, change.plan, [scope, ...scopes], node);

const positionOf = (position: number): Record<string, Slot> => ({
  index: { is: position },
  iteration: { is: position + 1 },
});

const loopVariable = ({ results, previous }: LoopState, position: number, more?: Record<string, Slot>): Slot => ({
  fields: { ...positionOf(position), outputs: results, ...(previous && { previous }), ...more },
});

function beginIteration(at: LoopAt, state: LoopState): void {
  const { change, node, owner } = at;
  const position = state.next++;
  const block = emptyBlock();
  const variables = seenFrom(at, block.scope);
  const item = itemAt(change.values, state, position);
  variables.set(parsePath(node.step.loop.itemVariable ?? "item"), item);
  variables.set(parsePath(node.step.loop.indexVariable ?? "index"), { is: position });
  variables.set(["loop"], loopVariable(state, position));
  const skipped = node.condition && !node.condition.evaluate(variables.lookup, change.cost);
  const place = { iteration: position + 1, sourceIndex: position };
  change.emit(skipped ? "loop.iteration.skipped" : "loop.iteration.started", owner, place, { item });
  state.iterations.push({ position, block, ...(skipped && { done: true, skipped }) });
}

const outerPaths = ({ parent }: Node): Path[] =>
  parent?.step.type === "loop" ? [...loopPaths(parent.step), ...outerPaths(parent)] : [];

const collide = (a: Path, b: Path): boolean => a.every((key, at) => key === (b[at] ?? key));

/** Names that both this loop and an enclosing one bind. They are that loop's again once this one is over. */
const shadowed = (node: Node<LoopStep>): string[] =>
  loopPaths(node.step)
    .filter((path) => outerPaths(node).some((outer) => collide(path, outer)))
    .map(rootOf);

/** The variables as an iteration left them, but only those that the manifest reads that way. */
function snapshot({ change }: LoopAt, variables: Variables): Slot {
  const { remembered, spellings } = change.plan.program;
  const names = [...spellings].filter(
    (name) => name !== "loop" && (remembered.has(EVERYTHING) || remembered.has(name.toLowerCase())),
  );
  const slots = names.flatMap((name) => {
    const slot = variables.slot(name.toLowerCase());
    return slot ? [[name, "is" in slot ? change.values.put(slot.is) : slot]] : [];
  });
  return { fields: Object.fromEntries(slots) };
}

function resultOf(at: LoopAt, { scope, last }: Block): Slot | undefined {
  const { values } = at.change;
  const { resultVariable } = at.node.step.loop;
  if (resultVariable === undefined) return last;
  const path = parsePath(resultVariable);
  const variables = seenFrom(at, scope);
  const written =
    at.node.children.some(({ writes }) => writes.has(rootOf(path))) && allSlots(values, [scope])[rootOf(path)];
  if (!written) {
    if (last) variables.set(path, last);
    return last;
  }
  return path.length === 1 ? written : values.put(variables.lookup(path, false) ?? null);
}

/** Says in an error which item it came from, and from which step. */
function withItem({ change, node }: LoopAt, { position }: Iteration, stop: Stop): Stop {
  const { error } = stop;
  if (!error || stop.reason === "outcome_unknown") return stop;
  const stepId = nodeAt(change.plan.program, stop.step ?? node.key).step.id;
  const message = `In the loop "${node.step.id}", the step "${stepId}" failed at index ${position}. ${error.message}`;
  const details = { ...error.details, loopId: node.step.id, stepId, index: position };
  // To a loop around this one, it is this step that has failed.
  return { ...stop, step: node.key, error: { ...error, message, details } };
}

function skipItem({ change, owner, scopes }: LoopAt, iteration: Iteration, { error, step }: Stop): void {
  const { position, block } = iteration;
  const { code = "", message = "" } = error ?? {};
  const stepId = step === undefined ? undefined : nodeAt(change.plan.program, step).step.id;
  abandonBlock(change, block, scopes);
  Object.assign(iteration, { done: true, block: emptyBlock(), error: change.values.put({ code, message, stepId }) });
  change.emit("loop.iteration.failed", owner, {
    iteration: position + 1,
    sourceIndex: position,
    error: failure(code, message),
  });
}

function listError(at: LoopAt, state: LoopState, position: number, error: Slot): void {
  const { change } = at;
  if (!at.node.step.loop.errorsVariable) return;
  const entry: Slot = { fields: { index: { is: position }, item: itemAt(change.values, state, position), error } };
  const { items, bytes } = state.errors ?? { items: change.values.newList(change.nextId()), bytes: 0 };
  state.errors = { items: change.values.append(items, entry), bytes: bytes + sizeOf(entry) };
}

function joinIteration(at: LoopAt, state: LoopState, { position, block, skipped }: Iteration): void {
  const { change, node, owner, scopes } = at;
  const { values } = change;
  const variables = seenFrom(at, block.scope);
  const output = resultOf(at, block);
  if (output) {
    state.results = { items: values.append(state.results.items, output), bytes: state.results.bytes + sizeOf(output) };
    state.last = output;
  }
  if (!skipped) {
    const current: Slot = {
      fields: { ...positionOf(position), output: output ?? { is: null }, variables: snapshot(at, variables) },
    };
    change.emit("loop.iteration.completed", owner, { iteration: position + 1, sourceIndex: position }, { output });
    const withCurrent = new Variables(
      values,
      change.plan,
      [{ vars: { loop: loopVariable(state, position, { current }) } }, block.scope, ...scopes],
      node,
    );
    if (node.goal?.evaluate(withCurrent.lookup, change.cost)) {
      state.goalMetAt = position + 1;
      change.emit("loop.goal.met", owner, { iteration: position + 1 });
    }
    state.previous = current;
  }
  const hidden = ["loop", ...shadowed(node)];
  const kept = Object.entries(allSlots(values, [block.scope])).filter(([name]) => !hidden.includes(name));
  if (scopes[0]) setSlots(values, scopes[0], Object.fromEntries(kept));
}

function finish({ node, variables }: LoopAt, state: LoopState): Progress {
  const goal = { goalMet: { is: state.goalMetAt !== undefined }, goalMetAtIteration: { is: state.goalMetAt ?? null } };
  const outer = node.parent && variables.slot("loop");
  variables.set(
    ["loop"],
    outer && "fields" in outer
      ? { fields: { ...outer.fields, ...goal } }
      : loopVariable(state, Math.max(0, state.next - 1), goal),
  );
  const { errorsVariable } = node.step.loop;
  if (errorsVariable) variables.set([errorsVariable], state.errors ?? { is: [] });
  if (node.step.loop.outputMode === "final") return done(state.last ?? { is: null });
  return done(state.text ? { ...state.results, join: "\n\n" } : state.results);
}

export const loopStep: StepType<LoopStep> = {
  begin({ change, node, owner, variables }) {
    const { source, delimiter, maxIterations, concurrency = 1 } = node.step.loop;
    const state = { next: 0, iterations: [], results: { items: change.values.newList(owner.frame), bytes: 0 } };
    if (concurrency > 1 && !node.independent) {
      const message = "Iterations run one at a time, because one may read what an earlier one wrote.";
      change.emit("diagnostic", owner, { code: "LOOP_NOT_CONCURRENT", message });
    }
    if (!source?.trim()) return { ...state, size: maxIterations ?? 1, text: true };
    const found = readSource(variables.lookup(parseReference(source), false), delimiter);
    if (typeof found === "string") return { ...state, size: 0, text: false, problem: found };
    const { items, text } = found;
    const used = items.slice(0, maxIterations);
    return { ...state, ...storeItems(change.values, used), size: used.length, text };
  },

  poll(at, state) {
    const { change, node, owner, scopes } = at;
    if (state.problem) {
      const message = `The source of the loop "${node.step.id}", ${node.step.loop.source}, ${state.problem}. Give it a list, or skip the loop with "when".`;
      return failed(failure("LOOP_SOURCE_INVALID", message));
    }
    const width = node.independent ? (node.step.loop.concurrency ?? 1) : 1;
    for (;;) {
      for (const iteration of state.iterations) {
        if (iteration.done) continue;
        const progress = pollBlock(change, node.children, iteration.block, {
          scopes,
          fanOut: at.fanOut * Math.min(width, state.size),
          parentFrame: owner.frame,
          iteration: iteration.position + 1,
        });
        if (!progress) continue;
        if ("done" in progress) iteration.done = true;
        else if (node.step.loop.onItemError === "skip" && isOwnFault(progress)) skipItem(at, iteration, progress);
        else return withItem(at, iteration, progress);
      }
      for (let head = state.iterations[0]; head?.done; head = state.iterations[0]) {
        if (head.error) listError(at, state, head.position, head.error);
        else joinIteration(at, state, head);
        state.iterations.shift();
      }
      const oversized = node.step.loop.outputMode !== "final" && tooLarge(state.results);
      if (oversized) return failed(oversized);

      const live = state.iterations.length;
      if (state.next >= state.size || state.goalMetAt || change.ending) return live ? undefined : finish(at, state);
      const running = state.iterations.filter((iteration) => !iteration.done).length;
      // Finished iterations wait in the record behind a slow one, so their number is bounded too.
      if (live && (running >= width || live >= 2 * width || !hasRoom(change.run))) return undefined;
      if (!change.mayBegin()) return undefined;
      change.run.iterations = (change.run.iterations ?? 0) + 1;
      beginIteration(at, state);
    }
  },

  abandon({ change, scopes }, state) {
    for (const { block } of state.iterations) abandonBlock(change, block, scopes);
  },
};

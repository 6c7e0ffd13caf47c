import { type Failure, failure } from "../values/errors.ts";
import { LIMITS } from "../values/limits.ts";
import { isActive, type Run, type Tally } from "./run.ts";
import { isWork, leasedWork, wantedWork } from "./tasks.ts";

/*
 * The limits hold for a run with all its sub-runs. Branches are dealt out: each child gets a share to itself. The rest
 * is counted: a child begins with what the tree has used, and reports its own use every so often. So the count is exact
 * for children that run in turn, and those that run side by side are stopped by their parent soon after the limit.
 */

const NOTHING: Tally = { tasks: 0, iterations: 0, subRuns: 0 };
const REPORTED_EVERY: Tally = { tasks: 128, iterations: 4096, subRuns: 16 };

export const addTally = (a: Tally = NOTHING, b: Tally = NOTHING, sign: 1 | -1 = 1): Tally => ({
  tasks: a.tasks + sign * b.tasks,
  iterations: a.iterations + sign * b.iterations,
  subRuns: a.subRuns + sign * b.subRuns,
});

/** What the run and its sub-runs have used. */
export const tallyOf = ({ settled, iterations = 0, subRuns = 0, below }: Run): Tally =>
  addTally({ tasks: settled, iterations, subRuns }, below);

/** What the whole tree has used, as far as this run knows. */
export const treeTally = (run: Run): Tally => addTally(tallyOf(run), run.parent?.spent);

/** Changes whenever the parent should be told. */
export const roughTally = (run: Run): number[] =>
  Object.entries(tallyOf(run)).map(([key, count]) => Math.floor(count / REPORTED_EVERY[key as keyof Tally]));

const exceeded = (code: string, limit: string): Failure =>
  failure(code, `The run, with its sub-runs, has reached the limit of ${limit}. Split the work into several runs.`);

export const tooManySubRuns = (): Failure => exceeded("SUB_RUN_LIMIT_EXCEEDED", `${LIMITS.subRunsPerRun} sub-runs`);

export function limitProblem(run: Run): Failure | undefined {
  const { tasks, iterations, subRuns } = treeTally(run);
  if (iterations > LIMITS.iterationsPerRun)
    return exceeded("ITERATION_LIMIT_EXCEEDED", `${LIMITS.iterationsPerRun} iterations`);
  if (subRuns > LIMITS.subRunsPerRun) return tooManySubRuns();
  if (tasks + leasedWork(run).length < LIMITS.tasksPerRun) return undefined;
  const childrenGoOn = tasks > LIMITS.tasksPerRun && run.children.some(({ status }) => isActive(status));
  return wantedWork(run).length || childrenGoOn
    ? exceeded("TASK_LIMIT_EXCEEDED", `${LIMITS.tasksPerRun} tasks`)
    : undefined;
}

/** How many more tasks may begin, so that a claim of several cannot pass the limit. */
export const tasksLeft = (run: Run): number =>
  Math.max(0, LIMITS.tasksPerRun - treeTally(run).tasks - leasedWork(run).length);

export const widthOf = ({ parent }: Run): number => parent?.width ?? LIMITS.branches;

const freeBranches = (run: Run): number =>
  run.children.reduce((free, { width = 1 }) => free - width, widthOf(run)) -
  run.tasks.filter(isWork).length -
  run.waits.length;

export const hasRoom = (run: Run): boolean => freeBranches(run) > 0;

/** A new child's share of the branches, where up to `fanOut` steps may be running beside each other. */
export const widthForChild = (run: Run, fanOut: number): number =>
  Math.max(1, Math.min(Math.floor(widthOf(run) / fanOut), freeBranches(run)));

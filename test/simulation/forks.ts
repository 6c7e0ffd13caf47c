import assert from "node:assert";
import { endsStep } from "../../packages/core/record/events.ts";
import type { Run } from "../../packages/core/record/run.ts";
import type { Manifest, Step } from "../../packages/core/schema/manifest.ts";
import type { ForkRequest, RunRequest } from "../../packages/core/schema/request.ts";
import { startBulk } from "../../packages/engine/bulk/manage.ts";
import type { Job } from "../../packages/engine/bulk/store.ts";
// An errand loads this on demand, which takes real time that a world does not wait for.
import "../../packages/engine/bulk/work.ts";
import { forkRun } from "../../packages/engine/forks/fork.ts";
import { deleteRun } from "../../packages/engine/runs/delete.ts";
import { resumeRun } from "../../packages/engine/runs/resume.ts";
import { LogReader } from "../../packages/engine/store/log.ts";
import { submitOnce } from "../../packages/engine/submit/submit.ts";
import * as checks from "./checks.ts";
import { FAULTS, type Fault, randomFaults } from "./faults.ts";
import { type History, readHistories } from "./history.ts";
import { isMishap, rootOf, TENANT } from "./operator.ts";
import { absorbedMishap, type Outcome, outcomeOf } from "./outcome.ts";
import { Random } from "./random.ts";
import { MINUTE } from "./timeline.ts";
import { type Report, Trial } from "./trial.ts";
import type { World } from "./world.ts";

type Reference = { request: RunRequest; outcome: Outcome; cutShort: boolean };

const BROKEN: Step = { id: "broken", type: "tool", tool: "crash" };
/** What a fork is told when a resume, another fork or a delete has come first. */
export const LOST_RACE = [
  "RUN_FORKED",
  "RUN_NOT_FAILED",
  "RUN_CHANGED",
  "RUN_STOPPING",
  "RUN_NOT_FOUND",
  "OUTCOME_REQUIRED",
];

const unlessErased = (error: any) => (error.code === "STORED_VALUE_MISSING" ? [] : Promise.reject(error));

const listsIn = (steps: Step[]): Step[][] => [
  steps,
  ...steps.flatMap((step) =>
    "steps" in step ? listsIn(step.steps) : "manifest" in step ? listsIn(step.manifest!.steps) : [],
  ),
];

/** The workload as a bad deploy has left it: with a step that fails the run, anywhere in its tree. */
function broken(request: RunRequest, random: Random): RunRequest {
  const copy = structuredClone(request);
  const manifests = [copy.manifest, ...Object.values(copy.agents ?? {})] as Manifest[];
  const list = random.pick(manifests.flatMap(({ steps }) => listsIn(steps)));
  list.splice(random.int(1, list.length), 0, BROKEN);
  return copy;
}

/** The run with those that it has taken over, and all their sub-runs. */
function lineOf(last: Run, histories: History[]): History[] {
  const identity = (run: Run) => run.fork?.identity?.runId ?? run.runId;
  const roots = histories
    .filter(({ run }) => !run.parent && identity(run) === identity(last))
    .map(({ run }) => run.runId);
  return histories.filter(({ run }) => roots.includes(rootOf(run)));
}

/** One seed in which failed runs are taken over, racing resumes, other forks and deletes. Then the last is run again from a step. */
export async function simulateForks(
  seed: number,
  reference: Reference,
  show?: (world: World, request: object) => void,
): Promise<Report> {
  const random = new Random("forks", seed);
  const trial = new Trial({
    seed,
    platform: random.pick(["lambda", "lambda", "laptop"] as const),
    latencyMs: random.pick([3, 30]),
  });
  const { world, operator, seen } = trial;
  const fixed = { manifest: reference.request.manifest, agents: reference.request.agents };
  const request: RunRequest = {
    ...broken(reference.request, random),
    execution: random.chance(0.6) ? { mode: "parallel", maxConcurrency: random.int(2, 4) } : undefined,
    timeoutMs: random.chance(0.15) ? 60_000 : undefined,
    metadata: { seed },
  };
  show?.(world, request);
  if (random.chance(0.25)) {
    void operator.topUp(random.pick([1, 4, 500]), "first");
    await trial.settle();
  }

  const gone: History[] = [];
  let forks = 0;

  async function fork(run: Run, asked: ForkRequest): Promise<void> {
    const key = `${++forks}`;
    const made = await operator.request(
      (engine) => forkRun(engine, run, { request: asked, key }),
      ...LOST_RACE,
      "CREDIT_EXHAUSTED",
      "RUN_DELETED",
    );
    if (!made || random.chance(0.5)) return;

    // Another run may be half erased just now.
    const tree = (await readHistories(world).catch(unlessErased)).filter((one) => rootOf(one.run) === run.runId);
    if (!tree.length || tree.some(({ run: { tasks, deleted } }) => deleted || tasks.some(({ owner }) => !owner)))
      return;
    gone.push(...tree);
    await operator.request((engine) => deleteRun(engine, run), "RUN_STOPPING");
  }
  const funded = () => operator.creditMicroUsd && operator.topUp(200, `before fork ${++forks}`);
  operator.onFailure = async (run, resume, isInDoubt) => {
    const code = run.stop?.error?.code;
    if (code !== "TOOL_FATAL" && !isMishap(code)) return;
    await funded();
    const bulk = { tenant: TENANT, action: "fork", filter: { status: "failed" }, keyId: "operator" } as const;
    const once = { key: `${run.runId} ${run.cursor.attempt}`, scope: [] };
    // A call in doubt must be settled, whatever else is tried. A bulk action has no fixed agent to go by.
    const resumes = random.pick(isInDoubt ? ["beside", "after"] : ["beside", "after", "never", "never"]);
    if (resumes === "beside") void resume();
    if (code !== "TOOL_FATAL" && random.chance(0.3)) void operator.request((engine) => startBulk(engine, bulk, once));
    await Promise.all(Array.from({ length: random.pick([1, 1, 2]) }, () => fork(run, fixed)));
    if (resumes === "after") await resume();
  };

  const struck: Fault[] = [];
  const injectFaults = () => {
    world.faults = randomFaults(random, FAULTS, struck);
  };
  const overlaps = request.execution !== undefined || /"concurrency":[^1]/.test(JSON.stringify(request));
  let compared = false;
  /** Gives the newest run, which is the last of its line. */
  async function check(isWhole: boolean): Promise<History> {
    await trial.settle();
    const histories = await trial.check(gone);
    const ends = histories.filter(({ run }) => !run.parent && !run.forkedTo);
    assert.equal(ends.length, isWhole ? 1 : 2, "forks: a run was taken over twice, or its fork is missing");
    const last = ends.find(({ run }) => (run.fork?.identity?.runId ?? run.runId) !== "first") ?? ends[0]!;
    const line = lineOf(last.run, histories);
    // A bulk action that comes late may take over a run that has failed as it should, whose step then gets another try.
    const isRetried = line.some(({ run }) => run.forkedTo && run.stopReason === "contract_failed");
    if (absorbedMishap(histories) || isRetried || (overlaps && reference.cutShort)) return last;
    const [actual, expected] = [outcomeOf(last.run, line, seen), reference.outcome].map(
      ({ stopReason, error, output, effects }) =>
        JSON.stringify({ stopReason, error, output, effects: isWhole && effects }),
    );
    assert(
      actual === expected,
      `result: ${last.run.runId} came to\n${actual?.slice(0, 600)}\nand not\n${expected?.slice(0, 600)}`,
    );
    compared = true;
    return last;
  }

  injectFaults();
  // A delete frees the id, so only a key keeps a submit that arrives late from making another run.
  const submission = { tenant: TENANT, request: { ...request, runId: "first" }, keys: ["first"], unattended: true };
  void operator.request((engine) => submitOnce(engine, submission), "RUN_DELETED");
  const { run, events } = await check(true);
  const steps = (await new LogReader(world.inspector(), run).plan()).program.nodes;
  const begun = events.flatMap(({ type, owner }) => (/^step\.(started|kept)$/.test(type) ? steps[owner!.step]! : []));
  const ended = events.flatMap(({ type, owner, data }) => (endsStep({ type, data }) ? steps[owner!.step]! : []));
  const tops = begun.filter(({ parent }) => !parent);
  const from = random.pick(tops.filter((_, at) => tops.slice(0, at).every((top) => ended.includes(top))))?.step.id;
  if (from && from !== BROKEN.id && random.chance(0.5)) {
    injectFaults();
    void Promise.resolve(funded()).then(() => fork(run, { ...fixed, from }));
    await check(false);
    const replaced = world.store.run(run.runId);
    if (replaced?.rerunBy && replaced.status === "failed") {
      void operator.request((engine) => resumeRun(engine, replaced, {}, { keyId: "operator" }), ...LOST_RACE);
      await trial.settle();
      assert.deepEqual(world.store.run(run.runId)?.cursor, replaced.cursor, "forks: a run went on beside its fork");
    }
  }
  const tasks = [...world.store.runs.values()].reduce((sum, { settled }) => sum + settled, 0);

  // A jump of the clock can use up any one of these.
  for (let n = 0; n < 4; n++) await world.pass(3 * MINUTE);
  for (const { sk, data } of world.store.itemsOf("bulk")) {
    const { done, failed, matched } = JSON.parse(data) as Job;
    assert(sk !== "job" || done + failed === matched, `bulk: ${done} and ${failed} of ${matched} were counted`);
  }
  const ledgerRows = world.store.itemsOf("ledger").length;
  for (const one of world.store.runs.values())
    if (!one.parent) void operator.request((engine) => deleteRun(engine, one));
  await trial.settle(true);
  checks.checkErased(world, ledgerRows);
  return { struck, compared, tasks, digest: JSON.stringify([world.timeline.now, world.store.meter]) };
}

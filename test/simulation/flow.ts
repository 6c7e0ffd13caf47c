import assert from "node:assert";
import type { Run } from "../../packages/core/record/run.ts";
import type { Flow } from "../../packages/core/schema/flow.ts";
import { changeTerms } from "../../packages/engine/billing/terms.ts";
import { submitOnce } from "../../packages/engine/submit/submit.ts";
import { FAULTS, type Fault, MILD_FAULTS, randomFaults } from "./faults.ts";
import { TENANT } from "./operator.ts";
import { Random } from "./random.ts";
import { MINUTE } from "./timeline.ts";
import { type Report, Trial } from "./trial.ts";
import type { World } from "./world.ts";

const PER_MS = 10_000;

function flowFor(random: Random, hasTimers: boolean): Flow {
  const concurrency = {
    limit: random.int(1, 2),
    whenFull: random.pick(["queue", "queue", "queue", "cancel", "skip"] as const),
    releaseWhileWaiting: random.chance(0.3),
  };
  return {
    concurrency: random.chance(0.55) ? concurrency : undefined,
    throttle: hasTimers && random.chance(0.3) ? { limit: random.int(1, 2), per: PER_MS } : undefined,
    debounce: hasTimers && random.chance(0.25) ? { period: 300, maxWait: random.pick([undefined, 500]) } : undefined,
    priority: "rank",
  };
}

const ask = (id: string) => ({ id, type: "prompt", prompt: `flow ${id}` });

function stepsFor(random: Random, flow: Flow, hasTimers: boolean) {
  const below = { schemaVersion: "1.0", id: "job", model: "sim/model", steps: [ask("c")] };
  const limited = { ...below, flow: { concurrency: flow.concurrency } };
  return random.pick([
    [ask("a")],
    [ask("a"), ask("b")],
    [{ id: "nap", type: "sleep", duration: hasTimers ? "2m" : 1 }, ask("a")],
    [ask("a"), { id: "gate", type: "approval", prompt: "Go on?", onReject: "continue" }, ask("b")],
    [{ id: "sub", type: "sub-run", manifest: random.pick([below, limited]) }],
  ]);
}

const leased = ({ tasks }: Run) => tasks.filter(({ owner, lease }) => owner && lease);

/** Whether more than `limit` of the times lie within one period. */
const isTooFast = (times: number[], limit: number, perMs: number) =>
  times.toSorted((a, b) => a - b).some((time, at, sorted) => sorted[at + limit] - time < perMs);

/** One seed of a burst of runs from two tenants, under their agent's flow, a tenant's limit and a provider's. */
export async function simulateFlow(seed: number, show?: (world: World, request: object) => void): Promise<Report> {
  const random = new Random("flow", seed);
  const sweeps = random.chance(0.7);
  const flow = flowFor(random, sweeps);
  const limits = {
    concurrency: random.pick([undefined, 1, 2]),
    requestsPerMinute: sweeps ? random.pick([undefined, undefined, 2]) : undefined,
    tokensPerMinute: sweeps ? random.pick([undefined, undefined, undefined, 700]) : undefined,
  };
  const concurrentRuns = random.pick([undefined, undefined, 1, 2]);
  const trial = new Trial(
    { seed, sweeps, platform: random.pick(["lambda", "lambda", "laptop"] as const), latencyMs: random.pick([3, 30]) },
    { providers: { sim: { limits: JSON.parse(JSON.stringify(limits)) } } },
  );
  const { world, operator } = trial;
  const variables = [{ key: "rank", type: "number" }];
  const steps = stepsFor(random, flow, sweeps);
  const manifest = { schemaVersion: "1.0", id: "job", model: "sim/model", variables, flow, steps };
  show?.(world, { manifest, limits, concurrentRuns });
  await changeTerms(world.inspector(), TENANT, () => ({ limits: { concurrentRuns } }));

  const [arrived, starts, grants]: [string[], number[], number[]] = [[], [], []];
  world.store.observers.push((item, replaced) => {
    if (item.sk !== "run") return;
    const [run, before]: Run[] = [item, replaced].map((one) => one && JSON.parse(one.data));
    const runs = [...world.store.runs.values()];
    const own = runs.filter(({ tenant }) => tenant === TENANT);
    const calls = runs.flatMap(leased).filter(({ measures }) => !measures);
    if (calls.length > (limits.concurrency ?? calls.length)) trial.note("flow: the provider's limit is passed");
    if (own.filter((one) => leased(one).length).length > (concurrentRuns ?? own.length))
      trial.note("flow: the tenant's limit is passed");
    const { limit = own.length, releaseWhileWaiting } = flow.concurrency ?? {};
    const isOn = ({ parent, stop, root, status, cursor }: Run) =>
      !parent && !stop && root.next > 0 && (releaseWhileWaiting || cursor.attempt > 1 ? status === "running" : true);
    if (own.filter(isOn).length > limit) trial.note("flow: the key's limit is passed");

    const isNew = (place) => !before?.places?.some((old) => old.task === place.task && old.attempts === place.attempts);
    for (const place of run.places ?? [])
      if (place.queue.startsWith("provider/") && isNew(place)) grants.push(run.updatedAt);
    if (run.parent || run.tenant !== TENANT) return;
    if (!before) arrived.push(run.runId);
    if (!run.gate && (!before || before.gate)) starts.push(run.updatedAt);
    const isDebounced = flow.debounce && run.gate !== "debounce" && (!before || before.gate === "debounce");
    if (isDebounced && arrived.at(-1) !== run.runId) trial.note(`flow: ${run.runId} went on, and was not the latest`);
  });

  const struck: Fault[] = [];
  world.faults = randomFaults(random, sweeps ? FAULTS : MILD_FAULTS, struck);
  const cancelled = random.chance(0.3) ? "run1" : undefined;
  for (let n = random.int(3, 5); n > 0; n--) {
    const [runId, tenant] = [`run${n}`, n > 2 && random.chance(0.3) ? "other" : TENANT];
    const request = { runId, manifest, variables: { rank: random.pick([0, 0, 5]) } };
    const submit = () => operator.request((engine) => submitOnce(engine, { tenant, request, unattended: true }));
    const submitted = world.timeline.sleep(random.pick([0, 0, 40, 350])).then(submit);
    if (runId === cancelled) void submitted.then(() => operator.cancel(runId, random.int(0, 30) ** 2));
  }
  await trial.settle(sweeps);

  const histories = await trial.check();
  // A writer that was frozen brings a time that is long past.
  const hasTrueClocks = !struck.some((fault) => ["clockSkew", "clockJump", "zombie"].includes(fault));
  if (hasTrueClocks && flow.throttle)
    assert(!isTooFast(starts, flow.throttle.limit, PER_MS), "flow: starts are too close");
  if (hasTrueClocks && limits.requestsPerMinute)
    assert(!isTooFast(grants, limits.requestsPerMinute, MINUTE), "flow: the provider's rate is passed");
  const left = world.store.itemsOf("queue").filter(({ sk }) => sweeps || (sk !== "pace" && sk !== "by"));
  assert(!left.length, `flow: ${left[0]?.pk} ${left[0]?.sk} is left`);
  for (const { run } of histories.filter(({ run }) => !run.parent && run.runId !== cancelled)) {
    const mayGiveWay = flow.debounce || (flow.concurrency?.whenFull ?? "queue") !== "queue";
    const gaveWay = mayGiveWay && run.status === "cancelled" && run.stop.error?.code.startsWith("FLOW_");
    assert(gaveWay || run.status !== "cancelled", `flow: ${run.runId} was cancelled for nothing`);
  }
  const last = world.store.runs.get(arrived.at(-1));
  assert(last.stop.error?.code !== "FLOW_DEBOUNCED", "flow: the last run was debounced");
  const digest = JSON.stringify([world.timeline.now, world.store.meter]);
  return { struck, compared: false, tasks: histories.reduce((sum, { run }) => sum + run.settled, 0), digest };
}

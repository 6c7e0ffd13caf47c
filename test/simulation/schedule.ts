import assert from "node:assert";
import { deleteSchedule, putSchedule } from "../../packages/engine/schedules/manage.ts";
import { LogReader } from "../../packages/engine/store/log.ts";
import { FAULTS, type Fault, NO_FAULTS, randomFaults } from "./faults.ts";
import { TENANT } from "./operator.ts";
import { Random } from "./random.ts";
import { DAY, MINUTE, SECOND } from "./timeline.ts";
import { type Report, Trial } from "./trial.ts";
import type { World } from "./world.ts";

/** One seed of a schedule with three times in one minute, which someone keeps saving again meanwhile. */
export async function simulateSchedule(seed: number, show?: (world: World, request: object) => void): Promise<Report> {
  const random = new Random("schedule", seed);
  const trial = new Trial({
    seed,
    platform: random.pick(["lambda", "lambda", "laptop"] as const),
    latencyMs: random.pick([3, 30]),
  });
  const { world, operator } = trial;
  const minute = new Date((Math.ceil(world.timeline.now / MINUTE) + random.pick([1, 1, 4])) * MINUTE);
  const times = [0, 20, 40].map((seconds) => new Date(+minute + seconds * SECOND).toISOString());
  const cron = `0,20,40 ${minute.getUTCMinutes()} ${minute.getUTCHours()} ${minute.getUTCDate()} ${minute.getUTCMonth() + 1} *`;
  const overlap = random.pick(["skip", "queue", "allow"] as const);
  const [id, schedule] = [
    { tenant: TENANT, id: "job" },
    { cron, agent: "job", overlap, catchUp: "9d" },
  ];
  show?.(world, schedule);

  world.store.observers.push(({ sk }) => {
    const runs = sk === "run" && overlap !== "allow" ? [...world.store.runs.values()] : [];
    const going = runs.filter(
      ({ stop, waits }) => !stop && (overlap === "skip" || !waits.some(({ kind }) => kind === "queue")),
    );
    // A run that is resumed after a mishap may wait behind the one that has started since.
    if (going.filter(({ cursor }) => overlap === "queue" || cursor.attempt === 1).length > 1)
      trial.note("schedule: two runs overlap");
  });
  const save = () => operator.request((engine) => putSchedule(engine, id, schedule));
  void save();
  await world.pass(SECOND);
  const struck: Fault[] = [];
  world.faults = randomFaults(random, FAULTS, struck);
  for (const time of times.filter(() => random.chance(0.4)))
    void world.timeline.sleep(Date.parse(time) - world.timeline.now - random.int(0, 60)).then(save);
  await world.pass(3 * DAY);
  world.faults = NO_FAULTS;
  void operator.request((engine) => deleteSchedule(engine, id));
  await trial.settle();

  const histories = await trial.check();
  const fired: string[] = [];
  for (const { run } of histories)
    fired.push((await new LogReader(world.inspector(), run).plan()).settings.metadata.scheduledFor as string);
  const expected = overlap === "skip" ? times.filter((time) => fired.includes(time)) : times;
  assert(fired.length > 0 && fired.join() === expected.join(), `schedule: fired for ${fired} of ${times}`);
  const digest = JSON.stringify([world.timeline.now, world.store.meter]);
  return { struck, compared: false, tasks: histories.reduce((sum, { run }) => sum + run.settled, 0), digest };
}

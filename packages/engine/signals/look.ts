import { identityOf, rootIdentityOf } from "../../core/record/kept.ts";
import type { Run } from "../../core/record/run.ts";
import type { Channel, Look, Taken } from "../../core/record/signals.ts";
import { channelsOf, firstNumber, firstUntaken, takenFrom } from "../../core/record/signals.ts";
import type { SignalWait } from "../../core/record/waits.ts";
import { needsLook, openSignalWaits } from "../../core/record/waits.ts";
import type { Engine } from "../host/engine.ts";
import type { Performer } from "../runs/assignment.ts";
import { LogReader } from "../store/log.ts";
import { addressOf, firstSignal } from "../store/signals.ts";

async function oldestIn(
  engine: Engine,
  run: Run,
  wait: SignalWait,
  channel: Channel,
  taken: Taken,
): Promise<Look["found"]> {
  const address = addressOf(run, channel);
  for (let from = firstNumber(wait, channel); ; ) {
    const signal = await firstSignal(engine, address, firstUntaken(taken, from));
    if (!signal) return undefined;
    const { number, data, runId } = signal;
    const isForThisRun = !runId || runId === identityOf(run).runId || runId === rootIdentityOf(run).runId;
    if (isForThisRun && firstUntaken(taken, number) === number) return { ...channel, number, data };
    from = number + 1;
  }
}

/** For each wait, the oldest signal that the run has not taken. It reads the table itself, since an index may lag. */
export async function lookFor(engine: Engine, run: Run, waits: SignalWait[]): Promise<Look[]> {
  const log = new LogReader(engine, run);
  const lookOnce = async (wait: SignalWait): Promise<Look> => {
    const channels = channelsOf(wait);
    const taken = await log.read((values) => channels.map((channel) => takenFrom(values, run, channel)));
    const each = await Promise.all(
      channels.map((channel, at) => oldestIn(engine, run, wait, channel, taken[at] ?? [])),
    );
    const [found] = each.flatMap((one) => one ?? []).sort((a, b) => a.number - b.number);
    return { wait: wait.id, asked: wait.asked, found };
  };
  const looks: Look[] = [];
  for (const wait of waits) looks.push(await lookOnce(wait));
  return looks;
}

export const look: Performer<"look"> = async ({ engine, run }) => ({
  type: "looked",
  looks: await lookFor(engine, run, openSignalWaits(run).filter(needsLook)),
});

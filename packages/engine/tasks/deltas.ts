import type { Batch, Deltas } from "../../core/record/inputs.ts";
import type { Delta } from "../host/model.ts";
import { send } from "../runs/apply.ts";
import type { Assignment } from "../runs/assignment.ts";
import { concealer } from "./secrets.ts";

const INTERVAL_MS = 250;

export interface DeltaStream {
  add(delta: Delta): void;
  /** Gives what is not known to be committed, which rides with the result. */
  end(): Promise<Batch[]>;
}

/**
 * Commits the first delta at once and the rest in batches. The interval is the run's, so it is shared among the
 * model calls that are going on. A batch that fails to commit is sent again as it was, under the same number.
 */
export function streamDeltas({ engine, run, task }: Assignment<"model">): DeltaStream {
  const ended = new AbortController();
  const token = task.lease?.token ?? "";
  let waiting: Deltas = [];
  let sending: Deltas = [];
  let batch = 1;
  let pump: Promise<void> | undefined;

  async function commit(): Promise<number> {
    // One try at a time, so that the result never waits behind a batch.
    const current = await send({ ...engine, patienceMs: 0 }, run, { type: "progress", token, batch, deltas: sending });
    sending = [];
    batch += 1;
    return current?.tasks.filter(({ job, lease }) => lease && job.kind === "model").length || 1;
  }

  async function drain(): Promise<void> {
    while ((waiting.length || sending.length) && !ended.signal.aborted) {
      if (!sending.length) [sending, waiting] = [waiting, []];
      const streams = await commit().catch(() => 1);
      await engine.clock.sleep((engine.deltaIntervalMs ?? INTERVAL_MS) * streams, ended.signal);
    }
    pump = undefined;
  }

  function queue({ kind, text }: Delta): void {
    if (!text) return;
    const last = waiting.at(-1);
    if (last?.kind === kind) last.text += text;
    else waiting.push({ kind, text });
  }

  const screens = { reasoning: concealer(engine.host), text: concealer(engine.host) };
  return {
    add({ kind, text }) {
      if (ended.signal.aborted) return;
      queue({ kind, text: screens[kind].pass(text) });
      if (waiting.length) pump ??= drain();
    },
    async end() {
      ended.abort();
      for (const kind of ["reasoning", "text"] as const) queue({ kind, text: screens[kind].rest() });
      await pump;
      return [
        { batch, deltas: sending },
        { batch: batch + 1, deltas: waiting },
      ];
    },
  };
}

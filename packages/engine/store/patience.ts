import { StepwellError } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";

const FIRST_GAP_MS = 10;
const LAST_GAP_MS = 1000;

/** An error with no kind comes from a client library or a socket, and says nothing of whether it will last. */
const mayPass = (error: unknown): boolean => !(error instanceof StepwellError) || error.kind === "unavailable";

/** Repeats work on a store that fails, at growing gaps, until `until`. The work must be safe to do twice. */
export async function patiently<T>(
  { clock, halted, patienceMs }: Pick<Engine, "clock" | "halted" | "patienceMs">,
  work: () => Promise<T>,
  until: number = clock.now() + patienceMs,
): Promise<T> {
  for (let gapMs = FIRST_GAP_MS; ; gapMs = Math.min(2 * gapMs, LAST_GAP_MS)) {
    try {
      return await work();
    } catch (error) {
      const leftMs = until - clock.now();
      if (!mayPass(error) || leftMs <= 0 || halted.signal.aborted) throw error;
      await clock.sleep(Math.min(leftMs, (gapMs * (1 + Math.random())) / 2));
    }
  }
}

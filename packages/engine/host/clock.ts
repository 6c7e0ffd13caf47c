import type { Clock } from "./ports.ts";

export const sleepBy = (after: Clock["after"], ms: number, signal?: AbortSignal): Promise<void> =>
  new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const end = (): void => {
      cancel();
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const cancel = after(ms, end);
    signal?.addEventListener("abort", end);
  });

function after(ms: number, fire: () => void): () => void {
  const timer = setTimeout(fire, ms);
  return () => clearTimeout(timer);
}

export const systemClock: Clock = { now: Date.now, after, sleep: (ms, signal) => sleepBy(after, ms, signal) };

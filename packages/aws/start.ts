import { systemClock } from "../engine/host/clock.ts";

/** Lambda gives a function ten seconds to load. */
const LOADING_MS = 7000;

/**
 * Starts up while the function loads. A start that takes longer goes on in the first invocation, and one that fails is made
 * again in the next, so that the caller learns the cause.
 */
export async function startOnce<T>(start: () => Promise<T>): Promise<() => Promise<T>> {
  let starting: Promise<T> | undefined;
  const started = (): Promise<T> => {
    starting ??= start().catch((error: unknown) => {
      starting = undefined;
      throw error;
    });
    return starting;
  };
  const loaded = new AbortController();
  const end = (): void => loaded.abort();
  started().then(end, end);
  await systemClock.sleep(LOADING_MS, loaded.signal);
  return started;
}

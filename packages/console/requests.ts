import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf, StepwellError } from "../core/values/errors.ts";
import type { CallOptions } from "../sdk/engines/api.ts";
import { pause, useListener, useVisible } from "./browser.ts";
import { useSession } from "./session.ts";

export type Resource<T> = { data?: T; error?: StepwellError };

export interface Reading {
  query?: CallOptions["query"];
  /** Makes it a POST with this body, which asks what would happen and changes nothing. */
  dryRun?: object;
  everyMs?: number;
  /** A change in this reads again, and keeps what is shown until the answer comes. */
  version?: unknown;
}

export const RETRY_MS = 2000;

const changes = new EventTarget();

/** Makes everything on the screen read again. */
export const refresh = (): void => void changes.dispatchEvent(new Event("change"));

export const asError = (error: unknown): StepwellError =>
  error instanceof StepwellError ? error : new StepwellError("invalid", "INPUT_INVALID", messageOf(error));

/** A GET that is kept fresh. After a failure it has both the error and the last good answer. */
export function useResource<T>(
  path: string | undefined,
  { query, dryRun, everyMs, version }: Reading = {},
): Resource<T> {
  const { api, tenant, signOut } = useSession();
  const key = JSON.stringify([tenant, path, query, dryRun]);
  const [state, setState] = useState<Resource<T> & { key?: string }>({});
  const [round, setRound] = useState(0);
  const visible = useVisible();
  useListener(changes, "change", () => setRound((before) => before + 1));

  useEffect(() => {
    if (!path || !visible) return;
    const stop = new AbortController();
    const { signal } = stop;
    const read = async (): Promise<number | undefined> => {
      try {
        const body = dryRun && { ...dryRun, dryRun: true };
        setState({ key, data: await api.request<T>(body ? "POST" : "GET", path, { query, body, signal }) });
        return everyMs;
      } catch (thrown) {
        if (signal.aborted) return undefined;
        const error = asError(thrown);
        if (error.kind === "unauthorized") signOut(error.message);
        setState((before) => ({ key, error, data: before.key === key ? before.data : undefined }));
        return error.retryable || error.kind === "internal" ? RETRY_MS : undefined;
      }
    };
    void (async () => {
      for (let waitMs = await read(); waitMs; waitMs = await read()) await pause(waitMs);
    })();
    return () => stop.abort();
  }, [api, key, everyMs, version, round, visible]);

  return state.key === key ? state : {};
}

export interface Action {
  busy: boolean;
  error?: StepwellError;
  run(work: () => Promise<unknown>): Promise<void>;
}

/** Something that the user asked for, one at a time. A refusal too may mean that the screen is out of date. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ busy: false });
  const isRunning = useRef(false);
  async function run(work: () => Promise<unknown>): Promise<void> {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ busy: true });
    try {
      await work();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, error: asError(error) });
    }
    isRunning.current = false;
    refresh();
  }
  return { ...state, run };
}

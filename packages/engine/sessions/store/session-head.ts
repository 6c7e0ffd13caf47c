import type { SessionKey } from "../../../core/sessions/turn.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import { digest } from "../../host/ids.ts";
import type { Key } from "../../host/ports.ts";
import { type Held, hold } from "./items.ts";
import { partition, type Store } from "./keys.ts";

/** The small item that every change to a session writes on a condition, which puts those changes in one order. */
export interface Head extends SessionKey {
  /** The partition of its events and state. It is random, so a session made anew inherits nothing. */
  home: string;
  /** How many events it has. Events are ordered by this counter, never by time. */
  count: number;
  lastUpdateTime: number;
  /** The time that it is listed under: its last update, leaving out a turn that is under way. */
  listedAt?: number;
  /** Of the version that made it. Missing in format 1. */
  format?: number;
  /** The latest live connection. Any earlier one leaves when it sees this. */
  holder?: string;
}

export type HeldHead = Held<Head> & { value: Head };

export const headKey = (store: Store, { appName, userId, sessionId }: SessionKey): Key => ({
  pk: partition(store, "sessions", appName),
  sk: `${digest(userId)}/${digest(sessionId)}`,
});

export function sessionNotFound({ appName, userId, sessionId }: SessionKey): StepwellError {
  const message = `User "${userId}" of app "${appName}" has no session "${sessionId}". It has been deleted, or must be created first.`;
  return new StepwellError("not_found", "SESSION_NOT_FOUND", message);
}

export async function holdHead(store: Store, key: SessionKey): Promise<HeldHead> {
  const { value, ...held } = await hold<Head>(store, headKey(store, key));
  if (!value) throw sessionNotFound(key);
  return { ...held, value };
}

/** The session with this `home`, and not a later one that has taken its id. */
export async function holdSession(store: Store, { key, home }: { key: SessionKey; home: string }): Promise<HeldHead> {
  const held = await holdHead(store, key);
  if (held.value.home !== home) throw sessionNotFound(key);
  return held;
}

/** Lists the runs of a session's turns, each as a `ListedTurn`. */
export const turnsPartition = (home: string): string => `${home}/turns`;

export const turnKey = (home: string, uid: string): Key => ({ pk: turnsPartition(home), sk: uid });

/** None of the turn's events lies before the position `from`. */
export type ListedTurn = { runId: string; from?: number };

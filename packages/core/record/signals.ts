import type { Json } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import { findSlot, type Scope, setSlots } from "../values/scope.ts";
import { inPlace, type Values } from "../values/slots.ts";
import type { Change } from "./change.ts";
import type { Run } from "./run.ts";
import type { SignalWait } from "./waits.ts";

/*
 * Signals lie in channels, in the order of their numbers. A channel is a name with a key, or a name within one tree of
 * runs. A run keeps the numbers that it has taken from each, so being told of a signal twice does nothing.
 */

/** With no `key`, the channel of the signals that are sent to the run itself. An empty one stands for no key. */
export type Channel = { name: string; key?: string };

/** A signal's number is at least its time in microseconds, so that numbers order the signals of different channels. */
export const numberAt = (time: number): number => time * 1000;

/** The entry by which senders find one wait. */
export type Listener = Pick<SignalWait, "id" | "names" | "key">;

/** The oldest signal that a wait could take, if there was one. `asked` is the wait's own count at the time. */
export type Look = { wait: number; asked: number; found?: Channel & { number: number; data: Json } };

/** Stretches of numbers in order, both ends included. */
export type Taken = [from: number, to: number][];

export const channelsOf = ({ names, key = "" }: Listener): Channel[] =>
  names.flatMap((name) => [{ name, key }, { name }]);

/** A signal that was sent to the run cannot be older than the run, whatever the sender's clock said. */
export const firstNumber = ({ since }: SignalWait, { key }: Channel): number =>
  key === undefined ? 0 : numberAt(since);

const nameOf = ({ name, key }: Channel): string => JSON.stringify([name, key]);

export function takenFrom(values: Values, { signals }: Run, channel: Channel): Taken {
  const slot = signals && findSlot(values, [signals], nameOf(channel));
  return slot ? (values.get(slot) as Taken) : [];
}

/** The first number, from this one on, that has not been taken. */
export const firstUntaken = (taken: Taken, number: number): number =>
  taken.reduce((next, [from, to]) => (from <= next && next <= to ? to + 1 : next), number);

export function noteTaken({ run, values }: Change, channel: Channel, from: number, to: number): void {
  const merged: Taken = [];
  for (const stretch of [...takenFrom(values, run, channel), [from, to] as const].toSorted((a, b) => a[0] - b[0])) {
    const last = merged.at(-1);
    if (last && stretch[0] <= last[1] + 1) last[1] = Math.max(last[1], stretch[1]);
    else merged.push([...stretch]);
  }
  run.signals ??= {};
  setSlots(values, run.signals, { [nameOf(channel)]: inPlace(merged) });
}

/** Keys compare as text. */
export function keyProblem(key: unknown): string | undefined {
  if (typeof key !== "string" && typeof key !== "number") return "A signal's key is a text or a number";
  if (key === "") return "A signal's key cannot be empty. Give it a value, or leave it out";
  return Buffer.byteLength(String(key)) > LIMITS.signalKeyBytes
    ? `A signal's key is at most ${LIMITS.signalKeyBytes} bytes. Use a shorter id`
    : undefined;
}

/** What a run has taken from some channels alone. */
export const takenOnly = (values: Values, run: Run, channels: Channel[]): Scope => ({
  vars: Object.fromEntries(channels.map((channel) => [nameOf(channel), inPlace(takenFrom(values, run, channel))])),
});

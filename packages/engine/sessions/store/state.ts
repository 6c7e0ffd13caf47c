import type { Key, Write } from "../../host/ports.ts";
import type { Values } from "./event.ts";
import { discard, holdPacked, type Packed, pack, replace } from "./items.ts";
import { partition, type Store, type UserKey } from "./keys.ts";

/** Whose state: an app, one of its users, and the partition of one of that user's sessions. */
export type StateOwner = UserKey & { home: string };

type Scope = "app" | "user" | "session" | "temp";

const scopeOf = (key: string): Scope => (/^(app|user|temp):/.exec(key)?.[1] as Scope | undefined) ?? "session";

const only = (values: Values, wanted: (scope: Scope) => boolean): Values =>
  Object.fromEntries(Object.entries(values).filter(([key]) => wanted(scopeOf(key))));

export const withoutTemp = (values: Values): Values => only(values, (scope) => scope !== "temp");
export const tempOf = (values: Values): Values => only(values, (scope) => scope === "temp");

const itemsOf = (store: Store, { appName, userId, home }: StateOwner): [Scope, Key][] => [
  ["session", { pk: home, sk: "state" }],
  ["user", { pk: partition(store, "user-state", appName, userId), sk: "state" }],
  ["app", { pk: partition(store, "app-state", appName), sk: "state" }],
];

export async function readState(store: Store, owner: StateOwner): Promise<Values> {
  const scopes = await Promise.all(itemsOf(store, owner).map(([, key]) => holdPacked<Values>(store, key)));
  return Object.fromEntries(scopes.flatMap(({ unpacked }) => Object.entries(unpacked ?? {})));
}

/** Writes `others` and the state's change together, or nothing. `temp:` keys are dropped. */
export async function writeWithState(
  store: Store,
  owner: StateOwner,
  delta: Values,
  others: Write[],
): Promise<boolean> {
  const changes: { write: Write; before?: Packed<Values>; after: Packed<Values> }[] = [];
  for (const [scope, key] of itemsOf(store, owner)) {
    const change = only(delta, (each) => each === scope);
    if (!Object.keys(change).length) continue;
    const held = await holdPacked<Values>(store, key);
    const after = await pack(store, key.pk, { ...held.unpacked, ...change });
    changes.push({ write: replace(held, after), before: held.value, after });
  }
  const written = await store.table.write([...others, ...changes.map(({ write }) => write)]);
  await Promise.all(changes.map(({ before, after }) => discard(store, written ? before : after)));
  return written;
}

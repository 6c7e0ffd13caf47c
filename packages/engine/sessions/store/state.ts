import type { Fields } from "../../../core/sessions/event-schema.ts";
import type { StateScope } from "../../../core/sessions/state.ts";
import { inScopes } from "../../../core/sessions/state.ts";
import type { Key, Write } from "../../host/ports.ts";
import { discard, holdPacked, type Packed, pack, replace } from "./items.ts";
import { partition, type Store, type UserKey } from "./keys.ts";

/** Whose state: an app, one of its users, and the partition of one of that user's sessions. */
export type StateOwner = UserKey & { home: string };

const itemsOf = (store: Store, { appName, userId, home }: StateOwner): [StateScope, Key][] => [
  ["session", { pk: home, sk: "state" }],
  ["user", { pk: partition(store, "user-state", appName, userId), sk: "state" }],
  ["app", { pk: partition(store, "app-state", appName), sk: "state" }],
];

export async function readState(store: Store, owner: StateOwner): Promise<Fields> {
  const scopes = await Promise.all(itemsOf(store, owner).map(([, key]) => holdPacked<Fields>(store, key)));
  return Object.fromEntries(scopes.flatMap(({ unpacked }) => Object.entries(unpacked ?? {})));
}

/** Makes the writes that it is given in one transaction with its own, and gives whether that went through. */
export type WriteWith = (more: Write[]) => Promise<boolean>;

/** Has a change of state written together with something else. `temp:` keys are dropped. */
export async function writeWithState(
  store: Store,
  owner: StateOwner,
  delta: Fields,
  writeWith: WriteWith,
): Promise<boolean> {
  const changes: { write: Write; before?: Packed<Fields>; after: Packed<Fields> }[] = [];
  for (const [scope, key] of itemsOf(store, owner)) {
    const change = inScopes(delta, scope);
    if (!Object.keys(change).length) continue;
    const held = await holdPacked<Fields>(store, key);
    const after = await pack(store, key.pk, { ...held.unpacked, ...change });
    changes.push({ write: replace(held, after), before: held.value, after });
  }
  const written = await writeWith(changes.map(({ write }) => write));
  // A blob that is left over harms nothing, and an error here would hide that the write went through.
  await Promise.allSettled(changes.map(({ before, after }) => discard(store, written ? before : after)));
  return written;
}

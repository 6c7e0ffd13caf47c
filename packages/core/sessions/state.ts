import type { Event, Fields } from "./event-schema.ts";
export type StateScope = "app" | "user" | "session" | "temp";

const scopeOf = (key: string): StateScope => (/^(app|user|temp):/.exec(key)?.[1] as StateScope) ?? "session";

/** The keys of a state that lie in these scopes. */
export const inScopes = (state: Fields, ...scopes: StateScope[]): Fields =>
  Object.fromEntries(Object.entries(state).filter(([key]) => scopes.includes(scopeOf(key))));

/** What the events change, all together. */
export const deltaOf = (events: Event[]): Fields =>
  Object.fromEntries(events.flatMap(({ actions }) => Object.entries(actions.stateDelta)));

import { LRUCache } from "lru-cache";

export interface Pooled {
  /** The server keeps a session for it, which can hold one run's state. */
  hasSession: boolean;
  close(): Promise<void>;
}

/** Short, since a function can be frozen between two steps, and a server forgets a session that is not used. */
const IDLE_MS = 30_000;

/**
 * The open connections to one server that are not in use. Those with no session serve all of a tenant's runs. One with
 * a session stays with the first run that calls a tool on it.
 */
export class Pool<T extends Pooled> {
  readonly #idle = new LRUCache<T, { tenant: string; runId?: string }>({
    max: 32,
    ttl: IDLE_MS,
    ttlAutopurge: true,
    dispose(_, connection, reason) {
      if (reason !== "delete") void connection.close();
    },
  });

  take(tenant: string, runId?: string): T | undefined {
    const ownedBy = (owner?: string): T | undefined =>
      [...this.#idle.entries()].find(([, held]) => held.tenant === tenant && held.runId === owner)?.[0];
    const found = ownedBy(runId) ?? ownedBy(undefined);
    if (found) this.#idle.delete(found);
    return found;
  }

  giveBack(connection: T, tenant: string, runId?: string): void {
    this.#idle.set(connection, { tenant, runId: connection.hasSession ? runId : undefined });
  }
}

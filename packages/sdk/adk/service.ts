import { parseDocument } from "../../core/schema/parse.ts";
import type { SessionKey } from "../../core/sessions/turn.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { sessionKey } from "../../engine/sessions/store/keys.ts";
import type { Store } from "../../local/store.ts";
import { type Api, route } from "../engines/api.ts";
import type { ApiEngine } from "../engines/api-engine.ts";
import { InProcessExecutionEngine } from "../engines/in-process.ts";

/** Where a service keeps its data: behind an engine, which may be one of several on a store in memory. */
export type Home = { engine: ApiEngine; store?: Promise<Store> };

type Write = { method: string; path: string; json?: string };

const homes = new WeakMap<Service, Home>();
/** What a service wrote before it had a runner, to be written again in the runner's store. */
const earlyWrites = new WeakMap<Service, Write[]>();
const moves = new WeakMap<Service, Promise<void>>();

/** A client of one engine's routes. With no engine it takes its runner's store, or else makes one in memory. */
export abstract class Service {
  constructor({ engine }: { engine?: ApiEngine } = {}) {
    if (engine) homes.set(this, { engine });
  }

  protected get api(): Pick<Api, "request"> {
    if (!homes.has(this)) earlyWrites.set(this, []);
    const home = homes.get(this) ?? homeInMemory();
    homes.set(this, home);
    const { api } = home.engine;
    const move = moves.get(this);
    return move ? { request: (method, path, options) => move.then(() => api.request(method, path, options)) } : api;
  }

  protected async write<T>(method: string, path: string, body?: unknown): Promise<T> {
    const { api } = this;
    const write = earlyWrites.has(this) && { method, path, json: JSON.stringify(body) };
    const answer = await api.request<T>(method, path, { body });
    if (write) earlyWrites.get(this)?.push(write);
    return answer;
  }
}

/** Resolves once the services' early writes are in their runner's store. */
export const moved = (...services: Service[]): Promise<unknown> =>
  Promise.all(services.map((service) => moves.get(service)));

async function rewrite(writes: Write[], { api }: ApiEngine): Promise<void> {
  for (const { method, path, json } of writes) await api.request(method, path, { body: json && JSON.parse(json) });
}

export function homeInMemory(): Home {
  // Loaded late, like the rest of the embedded engine.
  const store = import("../../local/store.ts").then(({ memoryStore }) => memoryStore());
  return { store, engine: new InProcessExecutionEngine({ store, background: false }) };
}

export const homeOf = (service: Service | undefined): Home | undefined => service && homes.get(service);

/** Tools and plugins reach the services from inside the engine, so a runner's services must all be in its store. */
export function settle<T extends Service>(option: string, service: T, home: Home): T {
  if (!(service instanceof Service)) {
    const message = `${option} is not one of Stepwell's services. Turns keep everything in their engine's store: leave it out.`;
    throw new StepwellError("invalid", "SERVICE_UNSUPPORTED", message);
  }
  const known = homes.get(service);
  if (known && known.engine !== home.engine && !(known.store && known.store === home.store)) {
    // A store that outlasts the process would get the same writes again at every start.
    const writes = home.store && earlyWrites.get(service);
    if (!writes) {
      const message = `${option} already has data in another store. Make the runner before you use it, or use runner.${option}.`;
      throw new StepwellError("invalid", "SERVICES_APART", message);
    }
    const move = rewrite(writes, home.engine);
    // A failure reaches whoever uses the service or the runner next.
    move.catch(() => {});
    moves.set(service, move);
    homes.set(service, home);
  }
  if (!known) homes.set(service, home);
  earlyWrites.delete(service);
  return service;
}

export function sessionPath({ appName, userId, sessionId }: SessionKey, under = "sessions"): string {
  parseDocument(sessionKey, { appName, userId, sessionId }, "REQUEST_INVALID");
  return route`/v1/${under}/${appName}/${userId}/${sessionId}`;
}

export async function unlessMissing<T>(code: string, request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (error instanceof StepwellError && error.code === code) return undefined;
    throw error;
  }
}

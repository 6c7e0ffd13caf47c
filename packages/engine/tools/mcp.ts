import { createHash } from "node:crypto";
import type { Tool as Listed } from "@modelcontextprotocol/client";
import { LRUCache } from "lru-cache";
import type { ConnectionUse } from "../../core/schema/manifest.ts";
import { suggest } from "../../core/schema/parse.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { type JsonObject, own } from "../../core/values/json.ts";
import type { ConnectionConfig } from "../host/config.ts";
import type { Host } from "../host/host.ts";
import { mapLongIntegers } from "../host/json-schema.ts";
import type { Tool } from "../host/tool.ts";
import { serversCheck } from "./catalog.ts";
import { asDigits } from "./mcp-answers.ts";
import { type Connection, openConnection } from "./mcp-connection.ts";

/** A manifest chooses the alias, so the host's policy must also be matched against `hostName`, which is `ref__tool`. */
export type ConnectionTool = Tool & { hostName: string; serverName: string };

const LISTING_TTL_MS = 60_000;

type Cache = { connections: Map<string, Connection>; listings: LRUCache<string, Promise<Listed[]>> };
const caches = new WeakMap<Host, Cache>();

export async function connectionTools(host: Host, use: ConnectionUse, tenant: string): Promise<ConnectionTool[]> {
  const config = own(host.config.connections, use.ref);
  if (config?.driver !== "mcp") {
    const hint = suggest(use.ref, Object.keys(host.config.connections ?? {}));
    throw new StepwellError("invalid", "CONNECTION_NOT_FOUND", `The config has no connection "${use.ref}". ${hint}`);
  }
  const isOffered = offered(config, use);
  const cache: Cache = caches.get(host) ?? {
    connections: new Map(),
    listings: new LRUCache({ max: 500, ttl: LISTING_TTL_MS }),
  };
  const connection = cache.connections.get(use.ref) ?? openConnection(host, use.ref, config);
  cache.connections.set(use.ref, connection);
  caches.set(host, cache);

  // A server may show each tenant's credential other tools.
  const key = JSON.stringify([use.ref, config.auth?.type === "oauth" && tenant]);
  const listing = cache.listings.get(key) ?? connection.list(tenant);
  if (!cache.listings.has(key)) cache.listings.set(key, listing);
  const listed = await listing.catch((error) => {
    cache.listings.delete(key);
    throw error;
  });

  return listed
    .filter(({ name }) => isOffered(name))
    .map((tool) => ({
      name: safeName(`${use.alias ?? use.ref}__${tool.name}`),
      hostName: safeName(`${use.ref}__${tool.name}`),
      serverName: tool.name,
      description: tool.description ?? tool.name,
      input: tool.inputSchema as JsonObject,
      // The server's own hints are claims by a stranger, and decide nothing.
      effect: config.readTools?.includes(tool.name) ? "read" : "irreversible",
      timeoutMs: config.toolTimeoutMs,
      execute: async (input, context) => connection.call(tool, await withNumbers(tool, input), context),
    }));
}

/** A manifest may narrow what the host allows. Asking for more is an error, not a quiet no. */
function offered(config: ConnectionConfig, use: ConnectionUse): (tool: string) => boolean {
  const refusal = (what: string, fix: string): StepwellError =>
    new StepwellError("invalid", "CONNECTION_NOT_ALLOWED", `The connection "${use.ref}" ${what}. ${fix}`);
  if (config.mode === "read" && use.mode === "read_write")
    throw refusal("is read-only", 'Write mode: "read", or change its mode in the config.');
  const beyond = use.tools?.find((tool) => config.tools && !config.tools.includes(tool));
  if (beyond) throw refusal(`does not allow the tool "${beyond}"`, suggest(beyond, config.tools ?? []));
  const readOnly = (use.mode ?? config.mode) === "read" ? (config.readTools ?? []) : undefined;
  return (tool) => [config.tools, use.tools, readOnly].every((list) => !list || list.includes(tool));
}

/** Models take up to 64 letters, digits, _ and -. The hash keeps names apart that would otherwise become one. */
export function safeName(name: string): string {
  if (/^[\w-]{1,64}$/.test(name)) return name;
  return `${name.replace(/[^\w-]/g, "_").slice(0, 55)}_${createHash("sha256").update(name).digest("hex").slice(0, 8)}`;
}

/** A run holds a long integer as text. The server gets it as a number wherever its schema asks for one. */
async function withNumbers({ inputSchema }: Listed, input: JsonObject): Promise<JsonObject> {
  const places = new Set<string>();
  await (await serversCheck(inputSchema as JsonObject))(input, places);
  return mapLongIntegers(input, (digits, at) => (places.has(at) ? asDigits(digits) : digits)) as JsonObject;
}

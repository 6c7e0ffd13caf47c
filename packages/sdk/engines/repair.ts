import type { Status, StopReason } from "../../core/record/run.ts";
import type { ForkRequest } from "../../core/schema/request.ts";
import { invalid } from "../../core/values/errors.ts";
import { isObject, type JsonObject } from "../../core/values/json.ts";
import type { Duration } from "../../core/values/time.ts";
import type { BulkAction, BulkFailure, BulkView } from "../../engine/bulk/store.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import type { Permission } from "../../engine/tenants/run-tokens.ts";
import { type Api, delay, route } from "./api.ts";
import type { ExecutionRequest } from "./execution.ts";
import { portable } from "./portable.ts";

export interface ForkOptions
  extends Omit<ForkRequest, "dryRun" | "manifest" | "agents">,
    Pick<ExecutionRequest, "manifest" | "agents"> {
  /** A second fork with the same key gives the first. */
  idempotencyKey?: string;
}

/** A time is a Date, an ISO time or a Unix time. `from` is included, and `to` is not. */
export interface RunQuery {
  status?: Status;
  stopReason?: StopReason;
  agent?: string;
  /** Leaves out sub-runs. */
  root?: boolean;
  metadata?: JsonObject;
  from?: Date | string | number;
  to?: Date | string | number;
}

export interface TokenOptions {
  /** `["read"]` by default. */
  allow?: Permission[];
  /** An hour by default. */
  ttl?: Duration;
}

export type BulkProgress = BulkView & { failures: BulkFailure[] };

const POLL_MS = 250;

const asSent = (time: RunQuery["from"]): string | number | undefined =>
  time instanceof Date ? (time.toJSON() ?? "Invalid Date") : time;

const filterOf = ({
  from,
  to,
  ...rest
}: RunQuery = {}): Omit<RunQuery, "from" | "to"> & Partial<Record<"from" | "to", string | number>> => ({
  ...portable(rest),
  from: asSent(from),
  to: asSent(to),
});

function flatten(value: unknown, path: string): [string, string][] {
  if (isObject(value)) return Object.entries(value).flatMap(([key, one]) => flatten(one, `${path}.${key}`));
  if (value !== undefined && value !== null && !Array.isArray(value)) return [[path, String(value)]];
  throw invalid("REQUEST_INVALID", [{ path: [path], message: "Give one text, number or boolean" }]);
}

/** A field with no value would be dropped on the way, and the filter would then match more than was meant. */
const metadataFields = ({ metadata = {} }: RunQuery = {}): [string, string][] => flatten(metadata, "metadata");

/** Newest first, a page at a time. */
export function listRuns(api: Api, query: RunQuery = {}, pageSize = 100): AsyncGenerator<RunView> {
  const { metadata: _, root, ...rest } = filterOf(query);
  const fields = Object.fromEntries(metadataFields(query));
  return api.list<RunView>("/v1/runs", "runs", { ...rest, ...fields, root: root?.toString(), limit: pageSize });
}

/** One action on all the runs that match a filter. */
export class BulkActions {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** How many runs the action would be applied to. It changes nothing. */
  async count(action: BulkAction, filter: RunQuery): Promise<number> {
    return (await this.#post<{ matched: number }>(action, filter, { dryRun: true })).matched;
  }

  async start(
    action: BulkAction,
    filter: RunQuery,
    { idempotencyKey }: { idempotencyKey?: string } = {},
  ): Promise<BulkView> {
    return this.#post(action, filter, { idempotencyKey });
  }

  /** With every failure so far. */
  async get(bulkId: string): Promise<BulkProgress> {
    const path = route`/v1/bulk/${bulkId}`;
    const { next, ...progress } = await this.#api.request<BulkProgress & { next?: string }>("GET", path);
    const rest = next ? this.#api.list<BulkFailure>(path, "failures", { after: next, limit: 1000 }) : [];
    for await (const failure of rest) progress.failures.push(failure);
    return progress;
  }

  /** Resolves once the action has been applied to every run. The signal stops the waiting, and not the action. */
  async wait(
    bulkId: string,
    options: { onProgress?(progress: BulkView): unknown; signal?: AbortSignal } = {},
  ): Promise<BulkProgress> {
    const { onProgress, signal } = options;
    for (; ; await delay(POLL_MS, signal)) {
      const progress = await this.#api.request<BulkView>("GET", route`/v1/bulk/${bulkId}`, {
        query: { limit: 1 },
        signal,
      });
      await onProgress?.(progress);
      if (progress.status === "completed") return this.get(bulkId);
    }
  }

  async stop(bulkId: string): Promise<BulkView> {
    return this.#api.request("POST", route`/v1/bulk/${bulkId}/stop`);
  }

  #post<T>(
    action: BulkAction,
    filter: RunQuery,
    { dryRun, idempotencyKey }: { dryRun?: boolean; idempotencyKey?: string },
  ): Promise<T> {
    metadataFields(filter);
    const [unset] = Object.entries(filter ?? {}).find(([, value]) => value === undefined) ?? [];
    const message = "This is undefined, so the action would apply to more runs. Give it a value, or remove it";
    if (unset) throw invalid("REQUEST_INVALID", [{ path: ["filter", unset], message }]);
    const headers = { "idempotency-key": idempotencyKey };
    return this.#api.request("POST", "/v1/bulk", { body: { action, filter: filterOf(filter), dryRun }, headers });
  }
}

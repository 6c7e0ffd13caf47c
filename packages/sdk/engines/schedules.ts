import type { Schedule } from "../../core/schema/schedule.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import type { ScheduleView } from "../../engine/schedules/manage.ts";
import type { CallOptions } from "./api.ts";
import { type Api, route } from "./api.ts";
import { portable } from "./portable.ts";

export type ScheduleInput = Schedule & { paused?: boolean };

/** `from` is the time from which `next` is counted. */
type From = { from?: Date | string };

const queryOf = ({ from }: From): CallOptions["query"] => ({ from: from instanceof Date ? from.toISOString() : from });

/** A tenant's schedules. Those of the config can be read, paused and run. */
export class Schedules {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  async list(options: From = {}): Promise<ScheduleView[]> {
    const all: ScheduleView[] = [];
    for await (const one of this.#api.list<ScheduleView>("/v1/schedules", "schedules", queryOf(options))) all.push(one);
    return all;
  }

  async get(id: string, options: From = {}): Promise<ScheduleView> {
    return this.#api.request("GET", route`/v1/schedules/${id}`, { query: queryOf(options) });
  }

  /** Creates it, or replaces it. */
  async put(id: string, schedule: ScheduleInput): Promise<ScheduleView> {
    return this.#api.request("PUT", route`/v1/schedules/${id}`, { body: portable(schedule) });
  }

  async delete(id: string): Promise<void> {
    await this.#api.request("DELETE", route`/v1/schedules/${id}`);
  }

  async pause(id: string): Promise<ScheduleView> {
    return this.#api.request("POST", route`/v1/schedules/${id}/pause`);
  }

  async resume(id: string): Promise<ScheduleView> {
    return this.#api.request("POST", route`/v1/schedules/${id}/resume`);
  }

  /** Starts its run now. */
  async run(id: string, { idempotencyKey }: { idempotencyKey?: string } = {}): Promise<RunView> {
    return this.#api.request("POST", route`/v1/schedules/${id}/run`, {
      headers: { "idempotency-key": idempotencyKey },
    });
  }
}

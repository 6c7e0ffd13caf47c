import { z } from "zod";
import { identifier } from "../../../core/schema/fields.ts";
import { parseDocument } from "../../../core/schema/parse.ts";
import { scheduleSchema } from "../../../core/schema/schedule.ts";
import { timeOf } from "../../../core/values/time.ts";
import { admit } from "../../admission/rate-limit.ts";
import { runView } from "../../runs/views/shapes.ts";
import { showRun } from "../../runs/views/view.ts";
import {
  deleteSchedule,
  getSchedule,
  listSchedules,
  pauseSchedule,
  putSchedule,
  runSchedule,
  scheduleView,
} from "../../schedules/manage.ts";
import type { ScheduleId } from "../../schedules/store.ts";
import { paging, wrapPosition } from "../api/paging.ts";
import type { Call, Route } from "../api/route.ts";
import { idempotencyKeyOf, ONCE, route } from "../api/route.ts";

const from = z
  .string()
  // In a query that was typed by hand, the plus of an offset arrives as a space.
  .transform((text) => timeOf(text.replace(/(T[\d:.]+) /, "$1+")))
  .refine((time) => time !== undefined, "Write a time with its zone, such as 2030-01-31T09:00:00Z")
  .optional()
  .describe("The time from which `next` is counted");

const idOf = ({ caller, param }: Call): ScheduleId => ({
  tenant: caller.tenant,
  ...parseDocument(z.object({ id: identifier }), { id: param("id") }, "REQUEST_INVALID"),
});

export const scheduleRoutes: Route[] = [
  route({
    method: "GET",
    path: "/v1/schedules",
    summary: "List the tenant's schedules, those of the config too",
    query: z.strictObject({ from, ...paging }),
    result: z.object({ schedules: z.array(scheduleView), next: z.string().optional() }),
    async handle({ engine, caller, query }) {
      const { schedules, next } = await listSchedules(engine, caller.tenant, query);
      return { schedules, next: wrapPosition(next) };
    },
  }),
  route({
    method: "GET",
    path: "/v1/schedules/:id",
    summary: "Get a schedule, with its next five times",
    query: z.strictObject({ from }),
    result: scheduleView,
    handle: (call) => getSchedule(call.engine, idOf(call), call.query.from),
  }),
  route({
    method: "PUT",
    path: "/v1/schedules/:id",
    summary: "Create or replace a schedule",
    body: scheduleSchema.extend({ paused: z.boolean().optional() }),
    result: scheduleView,
    handle(call) {
      const { paused, ...definition } = call.body;
      return putSchedule(call.engine, idOf(call), definition, paused);
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/schedules/:id",
    summary: "Delete a schedule. Its runs go on",
    status: 204,
    handle: (call) => deleteSchedule(call.engine, idOf(call)),
  }),
  route({
    method: "POST",
    path: "/v1/schedules/:id/pause",
    summary: "Pause a schedule",
    result: scheduleView,
    handle: (call) => pauseSchedule(call.engine, idOf(call), true),
  }),
  route({
    method: "POST",
    path: "/v1/schedules/:id/resume",
    summary: "Let a paused schedule fire again, from its next time",
    result: scheduleView,
    handle: (call) => pauseSchedule(call.engine, idOf(call), false),
  }),
  route({
    method: "POST",
    path: "/v1/schedules/:id/run",
    summary: "Start a schedule's run now",
    headers: ONCE,
    status: 202,
    result: runView,
    async handle(call) {
      const { engine, caller, origin } = call;
      await admit(engine, caller.tenant, "submissions");
      return showRun(engine, await runSchedule(engine, idOf(call), idempotencyKeyOf(call), origin), { origin });
    },
  }),
];

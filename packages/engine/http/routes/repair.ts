import * as z from "zod";
import { forkRequest } from "../../../core/schema/request.ts";
import { admit } from "../../admission/rate-limit.ts";
import { findTargets, startBulk, stopBulk } from "../../bulk/manage.ts";
import {
  type BulkFailure,
  bulkAction,
  bulkFailure,
  bulkView,
  failuresPartition,
  jobKey,
  requireJob,
  showJob,
} from "../../bulk/store.ts";
import { forkRun } from "../../forks/fork.ts";
import { forkPreview, previewFork } from "../../forks/preview.ts";
import { runFilter } from "../../runs/views/filter.ts";
import { runView } from "../../runs/views/shapes.ts";
import { showRun } from "../../runs/views/view.ts";
import { pageOf, paging } from "../api/paging.ts";
import { idempotencyKeyOf, keyed, ONCE, type Route, route } from "../api/route.ts";
import { boundRequest, keyOf, runOf } from "./runs.ts";

const bulkPage = bulkView.extend({ failures: z.array(bulkFailure), next: z.string().optional() });

export const repairRoutes: Route[] = [
  route({
    method: "POST",
    path: "/v1/runs/:id/fork",
    summary: "Take a failed run over on another agent, or run a stopped one again from a step. A dry run answers 200",
    headers: ONCE,
    body: forkRequest,
    bound: boundRequest,
    status: 202,
    result: z.union([runView, forkPreview]),
    async handle(call) {
      const { engine, caller, context, origin } = call;
      const { dryRun, ...request } = call.body;
      await admit(engine, caller.tenant, "submissions");
      if (dryRun) return context.json(await previewFork(engine, await runOf(call), request));
      const fork = await forkRun(engine, keyOf(call), { request, key: idempotencyKeyOf(call), origin });
      return showRun(engine, fork, { origin });
    },
  }),
  route({
    method: "POST",
    path: "/v1/bulk",
    summary: "Resume, fork, cancel or delete the runs that match now. A dry run answers 200, with `matched` alone",
    headers: ONCE,
    body: z.strictObject({ action: bulkAction, filter: runFilter.default({}), dryRun: z.boolean().optional() }),
    status: 202,
    result: bulkView.partial().required({ matched: true }),
    async handle(call) {
      const { engine, caller, context, origin } = call;
      const { dryRun, ...asked } = call.body;
      const bulk = { ...asked, tenant: caller.tenant, keyId: caller.keyId, origin };
      if (dryRun) return context.json({ matched: (await findTargets(engine, bulk)).length });
      const bulkId = await startBulk(engine, bulk, keyed(call));
      return showJob((await requireJob(engine.table, caller.tenant, bulkId)).value);
    },
  }),
  route({
    method: "GET",
    path: "/v1/bulk/:id",
    summary: "Get a bulk action's progress, with a page of its failures",
    query: z.strictObject(paging),
    result: bulkPage,
    async handle({ engine: { table }, caller: { tenant }, param, query }) {
      const { value: job } = await requireJob(table, tenant, param("id"));
      const { items, next } = await pageOf<BulkFailure>(
        table,
        { pk: failuresPartition(jobKey(tenant, job.bulkId)) },
        query,
      );
      return { ...showJob(job), failures: items, next };
    },
  }),
  route({
    method: "POST",
    path: "/v1/bulk/:id/stop",
    summary: "Have a bulk action leave the rest of its runs alone",
    result: bulkView,
    handle: async ({ engine, caller, param }) => showJob(await stopBulk(engine, caller.tenant, param("id"))),
  }),
];

import * as z from "zod";
import { isActive, isBusy, type Run } from "../../../core/record/run.ts";
import { json, jsonObject, name } from "../../../core/schema/fields.ts";
import { type Bounds, checkShape } from "../../../core/schema/parse.ts";
import { resumeRequest, runRequest } from "../../../core/schema/request.ts";
import { invalid, StepwellError } from "../../../core/values/errors.ts";
import { isObject } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { admit } from "../../admission/rate-limit.ts";
import { cancelTakeOver } from "../../forks/line.ts";
import { send } from "../../runs/apply.ts";
import { approvalValue, decideApproval } from "../../runs/decide.ts";
import { deleteRun } from "../../runs/delete.ts";
import { loadRun, type RunKey, requireRun, runNotFound } from "../../runs/records.ts";
import { resumeRun } from "../../runs/resume.ts";
import { runFilter } from "../../runs/views/filter.ts";
import { runInput, showInput } from "../../runs/views/input.ts";
import { listRuns } from "../../runs/views/list.ts";
import { resultJson } from "../../runs/views/result.ts";
import { type RunView, runResult, runView } from "../../runs/views/shapes.ts";
import { showSteps, stepView } from "../../runs/views/steps.ts";
import { showRun } from "../../runs/views/view.ts";
import { watchRun } from "../../runs/watch.ts";
import { LogReader } from "../../store/log.ts";
import { submitOnce } from "../../submit/submit.ts";
import { isOperator } from "../../tenants/auth.ts";
import { vetCorrection } from "../../tools/correct.ts";
import { paging, wrapPosition } from "../api/paging.ts";
import { type Call, idempotencyKeyOf, ONCE, type Route, route } from "../api/route.ts";
import { streamedJson } from "../api/streaming.ts";

/** How often a waiting request looks for the commits of other processes. */
export const POLL_MS = 250;
const LISTED_OUTPUT_BYTES = 2000;

export const keyOf = ({ caller, param }: Call): RunKey => ({ tenant: caller.tenant, runId: param("id") });
export const runOf = (call: Call): Promise<Run> => requireRun(call.engine.table, keyOf(call));

async function show(call: Call, run: Run | undefined): Promise<RunView | Response> {
  if (!run || run.deleted) throw runNotFound(call.param("id"));
  const { token } = call.caller;
  if (token && !token.allow.includes("read")) return call.context.json({ runId: run.runId, status: run.status });
  return showRun(call.engine, run, { origin: call.origin });
}

/** The limits on nodes are each manifest's own. Variables are bounded by the size of the request. */
export function boundRequest(body: unknown): Bounds {
  const { manifest, agents } = isObject(body) ? body : {};
  const named = Object.entries(isObject(agents) ? agents : {}).map(([id, one]) => [["agents", id], one] as const);
  for (const [base, document] of [[["manifest"], manifest] as const, ...named]) {
    const issue = checkShape(document);
    if (issue) throw invalid("MANIFEST_INVALID", [{ ...issue, path: [...base, ...issue.path] }]);
  }
  return { maxNodes: 3 * LIMITS.manifestNodes, wrapping: 3, uncounted: ["value", "metadata"] };
}

function nestMetadata(query: Record<string, string>): object {
  const entries = Object.entries(query);
  const isField = ([name]: [string, string]): boolean => name.startsWith("metadata.");
  const fields = entries.filter(isField).map(([name, value]) => [name.slice("metadata.".length), value]);
  if ("metadata" in query)
    throw invalid("REQUEST_INVALID", [{ path: ["metadata"], message: "Write it as metadata.KEY=VALUE" }]);
  return { ...Object.fromEntries(entries.filter((one) => !isField(one))), metadata: Object.fromEntries(fields) };
}

const waiting = z.strictObject({
  wait: z.coerce.number().min(0).default(0).describe("Seconds to wait for the run to stop"),
});

/** How long a cancel waits for the sub-runs to say which of their calls were under way. */
const SUB_RUNS_STOP_SECONDS = 2;

async function waitForStop(
  { engine, options, context, checkKey }: Call,
  key: RunKey,
  seconds: number,
  goesOn = (run: Run): boolean => isActive(run.status),
): Promise<Run | undefined> {
  const end = engine.clock.now() + Math.min(seconds * 1000, options.maxWaitMs ?? 60_000);
  const watch = watchRun(engine, key);
  try {
    let run = await loadRun(engine.table, key);
    for (let left = end - engine.clock.now(); run && goesOn(run) && left > 0; left = end - engine.clock.now()) {
      if (context.req.raw.signal.aborted) break;
      run = await watch.next(Math.min(POLL_MS, left));
      await checkKey();
    }
    return run;
  } finally {
    watch.close();
  }
}

export const runRoutes: Route[] = [
  route({
    method: "POST",
    path: "/v1/runs",
    summary: "Submit a run",
    headers: { "Idempotency-Key": "A repeat within 35 days gives the first run", traceparent: "W3C trace context" },
    query: waiting,
    body: runRequest,
    bound: boundRequest,
    status: 202,
    result: runView,
    async handle(call) {
      const { engine, caller, body: request, query, origin, context } = call;
      const key = idempotencyKeyOf(call);
      const traceparent = /^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}$/.exec(
        context.req.header("traceparent") ?? "",
      )?.[0];
      await admit(engine, caller.tenant, "submissions");
      const keys = key ? [`request\0${key}`] : [];
      const run = await submitOnce(engine, { tenant: caller.tenant, request, keys, origin, traceparent });
      // The run is stored, so the caller must learn its id whatever becomes of the wait.
      const later = query.wait ? await waitForStop(call, run, query.wait).catch(() => undefined) : undefined;
      return show(call, later ?? run);
    },
  }),
  route({
    method: "GET",
    path: "/v1/runs",
    summary: "List runs, newest first",
    query: runFilter.extend({ root: z.stringbool().optional().describe("Leaves out sub-runs"), ...paging }),
    nest: nestMetadata,
    result: z.object({ runs: z.array(runView), next: z.string().optional() }),
    async handle({ engine, caller, query, origin }) {
      const { runs, next } = await listRuns(engine, caller.tenant, query);
      return {
        runs: await Promise.all(runs.map((run) => showRun(engine, run, { origin, maxBytes: LISTED_OUTPUT_BYTES }))),
        next: wrapPosition(next),
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/runs/:id",
    summary: "Get a run",
    token: "read",
    query: waiting,
    result: runView,
    handle: async (call) => show(call, await waitForStop(call, keyOf(call), call.query.wait)),
  }),
  route({
    method: "GET",
    path: "/v1/runs/:id/steps",
    summary: "Get how each step of a run stands",
    token: "read",
    result: z.object({ steps: z.array(stepView) }),
    handle: async (call) => ({ steps: await showSteps(call.engine, await runOf(call), isOperator(call.caller)) }),
  }),
  route({
    method: "GET",
    path: "/v1/runs/:id/input",
    summary: "Get what a run was started with",
    token: "read",
    result: runInput,
    handle: async (call) => showInput(call.engine, await runOf(call)),
  }),
  route({
    method: "GET",
    path: "/v1/runs/:id/result",
    token: "read",
    summary: "Get the full result of a run that has stopped",
    result: runResult,
    async handle(call) {
      const run = await runOf(call);
      if (isActive(run.status))
        throw new StepwellError(
          "conflict",
          "RUN_NOT_FINISHED",
          `The run is ${run.status}. Wait for it with ?wait=, then ask again.`,
        );
      return streamedJson(call, resultJson(call.engine, run));
    },
  }),
  route({
    method: "GET",
    path: "/v1/runs/:id/output",
    token: "read",
    summary: "Get a run's output, whatever its size",
    result: json,
    async handle(call) {
      const run = await runOf(call);
      const output = run.stop?.output;
      if (!output)
        throw new StepwellError("not_found", "OUTPUT_NOT_FOUND", `The run is ${run.status}, and has no output.`);
      return new LogReader(call.engine, run).read((values) => values.get(output));
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/runs/:id",
    summary: "Delete a finished run and its sub-runs. Its charges stay, and the callbacks that it owes are still sent",
    status: 204,
    async handle(call) {
      const { parent } = await runOf(call);
      if (parent)
        throw new StepwellError(
          "conflict",
          "RUN_IS_CHILD",
          `This is a sub-run. Delete its root, ${parent.root.runId}.`,
        );
      await deleteRun(call.engine, keyOf(call));
    },
  }),
  route({
    method: "POST",
    path: "/v1/runs/:id/cancel",
    token: "cancel",
    summary: "Cancel a run and its sub-runs, or the fork that has taken it over. A finished run stays as it is",
    result: runView,
    async handle(call) {
      const run = await send(call.engine, keyOf(call), { type: "cancel" });
      if (run?.forkedTo) await cancelTakeOver(call.engine, run);
      const isStopping = run?.stop && run.children.length > 0;
      return show(call, isStopping ? await waitForStop(call, run, SUB_RUNS_STOP_SECONDS, isBusy) : run);
    },
  }),
  route({
    method: "POST",
    path: "/v1/runs/:id/resume",
    summary: "Continue a suspended run, or a failed one from its failed task",
    headers: ONCE,
    body: resumeRequest,
    result: runView,
    async handle(call) {
      const from = { ...call.caller, idempotencyKey: idempotencyKeyOf(call) };
      return show(call, await resumeRun(call.engine, await runOf(call), call.body, from));
    },
  }),
  route({
    method: "GET",
    path: "/v1/runs/:id/approvals/:approvalId/:field",
    token: "read",
    summary: "Get an open approval's prompt or input, whatever its size",
    result: json,
    handle: (call) => approvalValue(call.engine, keyOf(call), call.param("approvalId"), call.param("field")),
  }),
  route({
    method: "POST",
    path: "/v1/runs/:id/approvals/:approvalId",
    token: "approve",
    summary: "Approve or refuse. The same decision again changes nothing",
    body: z.strictObject({
      approved: z.boolean(),
      input: jsonObject.optional().describe("Corrected arguments for the call that is approved"),
      response: json.optional(),
      decidedBy: name.optional().describe("Kept beside the id of the key"),
    }),
    result: runView,
    async handle(call) {
      const { engine, caller } = call;
      const [{ input, ...body }, id] = [call.body, call.param("approvalId")];
      if (input && !body.approved)
        throw invalid("REQUEST_INVALID", [{ path: ["input"], message: "A refused call is not made. Remove this" }]);
      if (input && caller.token)
        throw new StepwellError(
          "forbidden",
          "TOKEN_FORBIDDEN",
          "A token cannot correct a call's arguments. Use a key, or remove input.",
        );
      const keyId = caller.token ? `token of ${caller.keyId}` : caller.keyId;
      await decideApproval(engine, keyOf(call), id, {
        ...body,
        correction: input && (await vetCorrection(engine, keyOf(call), id, input)),
        decidedBy: body.decidedBy ?? caller.keyName ?? keyId,
        keyId,
      });
      return show(call, await runOf(call));
    },
  }),
];

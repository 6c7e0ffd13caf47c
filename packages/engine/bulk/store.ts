import * as z from "zod";
import type { Status, StopReason } from "../../core/record/run.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { DAY_MS } from "../../core/values/time.ts";
import { pad } from "../host/ids.ts";
import type { Key, Table, Write } from "../host/ports.ts";
import { time } from "../host/shapes.ts";
import { type Document, put, read } from "../store/documents.ts";

/* A bulk action is one partition: its job, the runs that it was given in pages, and an item for each failure. */

export const bulkAction = z.enum(["resume", "fork", "cancel", "delete"]);

export const bulkFailure = z.object({ runId: z.string(), error: z.object({ code: z.string(), message: z.string() }) });

export const bulkView = z.object({
  bulkId: z.string(),
  action: bulkAction,
  status: z.enum(["running", "completed"]),
  matched: z.int(),
  done: z.int().describe("The runs to which the action has been applied"),
  failed: z.int().describe("Those that refused it"),
  stopped: z.boolean().optional().describe("It was stopped, and has left the rest alone"),
  createdAt: time,
});

export type BulkAction = z.infer<typeof bulkAction>;
export type BulkFailure = z.infer<typeof bulkFailure>;
export type BulkView = z.infer<typeof bulkView>;

/** A run as it was when it matched. */
export type MatchedRun = [runId: string, uid: string, attempt: number, status: Status];

export type Job = BulkView & {
  tenant: string;
  keyId: string;
  origin?: string;
  /** Its filter's. */
  stopReason?: StopReason;
  /** Of two workers that do the same batch, the one that finds this changed gives up. */
  batches: number;
  /** The runs that it has set going and that may still be at work, each with the time from which it no longer counts. */
  going: [runId: string, until: number][];
};

export const TARGETS_PER_PAGE = 250;
const KEPT_MS = 30 * DAY_MS;
/** A job that has not moved for this long is taken up again. */
export const STALLED_MS = 5000;

export const jobKey = (tenant: string, bulkId: string): Key => ({ pk: `bulk#${tenant}#${bulkId}`, sk: "job" });
export const pageKey = ({ pk }: Key, page: number): Key => ({ pk, sk: `targets/${pad(page, 6)}` });
export const failuresPartition = ({ pk }: Key): string => `${pk}#failures`;

export const jobWrite = (job: Job, version: number, now: number): Write =>
  put(jobKey(job.tenant, job.bulkId), job, version, { dueAt: now + (job.status === "running" ? STALLED_MS : KEPT_MS) });

export async function requireJob(table: Table, tenant: string, bulkId: string): Promise<Document<Job>> {
  const { value, version } = await read<Job>(table, jobKey(tenant, bulkId));
  if (value) return { value, version };
  throw new StepwellError(
    "not_found",
    "BULK_NOT_FOUND",
    `There is no bulk action ${bulkId}. Each is kept for 30 days.`,
  );
}

export const showJob = ({ bulkId, action, status, matched, done, failed, stopped, createdAt }: Job): BulkView => ({
  ...{ bulkId, action, status, matched, done, failed, stopped, createdAt },
});

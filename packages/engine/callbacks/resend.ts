import type { Run } from "../../core/record/run.ts";
import { wantsCallback } from "../../core/reducer/callbacks.ts";
import type { Callback } from "../../core/schema/request.ts";
import { type Cursor, compareCursors, formatCursor } from "../../core/values/cursor.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";
import { send } from "../runs/apply.ts";
import { eventAt, eventsAfter } from "../store/events.ts";
import { LogReader } from "../store/log.ts";
import { findReceipt, receiptWrite } from "../store/receipts.ts";
import type { CallbackAttempt } from "./attempts.ts";
import { TIMEOUT_MS, tryCallback } from "./deliver.ts";

const POLL_MS = 100;

/** No transaction can hold a request, so the first sender takes the receipt for a while, and fills it in afterwards. */
async function sendOnce(
  { table, clock }: Engine,
  tenant: string,
  key: string,
  work: () => Promise<CallbackAttempt>,
): Promise<CallbackAttempt> {
  for (; ; await clock.sleep(POLL_MS)) {
    const { value, version } = await findReceipt<{ takenUntil?: number; answer?: CallbackAttempt }>(table, tenant, key);
    if (value?.answer) return value.answer;
    const now = clock.now();
    const take = receiptWrite(tenant, key, { takenUntil: now + TIMEOUT_MS + 5000 }, now, version);
    if ((value?.takenUntil ?? 0) > now || !(await table.write([take]))) continue;
    const answer = await work();
    await table.write([receiptWrite(tenant, key, { answer }, now, version + 1)]);
    return answer;
  }
}

async function isNextOwed(engine: Engine, run: Run, callback: Callback, cursor: Cursor): Promise<boolean> {
  for await (const event of eventsAfter(engine, run, run.callback?.sent ?? run.cursor))
    if (wantsCallback(callback, event.type)) return compareCursors(event, cursor) === 0;
  return false;
}

/** Sends one event's callback again, now. If it arrives, those that wait behind it go at once. */
export async function resendCallback(engine: Engine, run: Run, cursor: Cursor, key?: string): Promise<CallbackAttempt> {
  const plan = await new LogReader(engine, run).plan();
  const { callback } = plan.settings;
  const event = await eventAt(engine, run, cursor);
  if (!event || !callback || !wantsCallback(callback, event.type)) {
    const message = "The run has no callback at this cursor. Its attempts list the cursors.";
    throw new StepwellError("not_found", "CALLBACK_NOT_FOUND", message);
  }
  const work = async (): Promise<CallbackAttempt> => (await tryCallback(engine, run, plan, event, "manual")).attempt;
  const attempt = await (key
    ? sendOnce(engine, run.tenant, ["resend", run.uid, formatCursor(cursor), key].join("\0"), work)
    : work());
  if (!attempt.delivered) return attempt;
  const isNext = await isNextOwed(engine, run, callback, cursor);
  await send(engine, run, {
    type: "resent",
    passed: isNext ? { sent: cursor, done: (run.callback?.done ?? 0) + 1 } : undefined,
  });
  return attempt;
}

import type { Outcome } from "../../../core/record/inputs.ts";
import type { StopReason } from "../../../core/record/run.ts";
import { START } from "../../../core/values/cursor.ts";
import { type Failure, failure, failureOf, StepwellError } from "../../../core/values/errors.ts";
import type { JsonObject } from "../../../core/values/json.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { firstAnswer, implementsHook } from "../agents/plugin.ts";
import { createEvent } from "../store/event.ts";
import { eventId, type Memo, readMemo } from "../turns/memo.ts";
import { hasSession, joinQueue, leaveQueue } from "../turns/queue.ts";
import { agentNamed, signatureOf, turnOf } from "../turns/scene.ts";
import { turnComplete } from "./live-events.ts";
import { Projection } from "./projection.ts";
import { Recorder } from "./recorder.ts";
import { startTurn } from "./turn-start.ts";
import { closingEvents } from "./turn-stop.ts";

/** The run cannot stop while this chore is owed, so unlike other chores it is given up in the end. */
const MAX_ATTEMPTS = 5;

const blankMemo = (): Memo => ({ sent: START, temp: {}, modelCalls: 0, futileRounds: 0, rounds: {}, asked: {} });

const asJson = <T = JsonObject>(value: unknown): T => JSON.parse(JSON.stringify(value)) as T;

async function close(assignment: Assignment<"session">, recorder: Recorder, reason: StopReason): Promise<void> {
  const { engine, run, plan } = assignment;
  const { memo } = recorder;
  await recorder.record(await closingEvents(assignment, memo, reason));
  await recorder.guard(async () => {
    if (memo.answeredEarly || !implementsHook(recorder.plugins, "afterRunCallback")) return;
    await firstAnswer(recorder.plugins, "afterRunCallback", { invocationContext: await recorder.invocation() });
  });
  // It is too late for this error to fail the run, so it is reported here.
  if (recorder.error && run.stop && !run.stop.error) {
    const { code: errorCode, message: errorMessage } = recorder.error;
    const about = {
      id: eventId(run, "late", run.cursor.attempt),
      invocationId: run.runId,
      timestamp: engine.clock.now(),
    };
    const event = createEvent({ ...about, ...signatureOf(plan, agentNamed(plan, undefined)), errorCode, errorMessage });
    await recorder.record([event], { hooks: false });
  }
  // A run that is resumed gets its allowances anew.
  if (run.stop) Object.assign(memo, { modelCalls: 0, futileRounds: 0, failedAgent: undefined });
  if (plan.settings.live) await recorder.record([turnComplete(assignment, reason)], { hooks: false });
  await leaveQueue(engine, run, turnOf(plan));
}

/** The session gets nothing, but the run's readers still learn why it stops. */
async function unrecorded(assignment: Assignment<"session">, mark: number, error?: Failure): Promise<Outcome> {
  const { stop, session } = assignment.run;
  const ending = session?.stopping && stop?.reason !== "completed" ? stop?.reason : undefined;
  const events = ending ? await closingEvents(assignment, blankMemo(), ending) : [];
  return { type: "recorded", mark, events: asJson(events), error };
}

async function record(assignment: Assignment<"session">, mark: number): Promise<Outcome> {
  const { engine, run, plan, log } = assignment;
  const stopping = run.session?.stopping;
  const earlier = await readMemo(log, run);
  const held = await joinQueue(engine, run, turnOf(plan));
  if (!hasSession(held.value, run)) {
    if (earlier || !stopping) return { type: "queued", mark };
    // It stops before it ever had the session, and leaves no trace there.
    await leaveQueue(engine, run, turnOf(plan));
    return unrecorded(assignment, mark);
  }

  const recorder = new Recorder(assignment, held, earlier ?? blankMemo());
  const start = earlier || stopping ? undefined : await recorder.guard(() => startTurn(assignment, recorder));
  const projection = new Projection(assignment, recorder.memo);
  await projection.readLog();
  if (stopping) await projection.closeRounds(run.stop !== undefined);
  await recorder.record(projection.events);
  if (stopping) await close(assignment, recorder, stopping);
  const memo = earlier || start ? asJson(recorder.memo) : undefined;
  return { type: "recorded", mark, memo, events: asJson(recorder.announced), error: recorder.error, ...start };
}

/** The session chore: waits for the session, copies the log's news to it, and lets it go when the run is to stop. */
export async function recordTurn(assignment: Assignment<"session">): Promise<Outcome> {
  const mark = assignment.run.session?.owed ?? 0;
  const { attempts, postponed = 0 } = assignment.task;
  if (attempts - postponed > MAX_ATTEMPTS) {
    const message = `The turn could not be written to its session in ${MAX_ATTEMPTS} tries. Look for a hook that hangs, then resume the run.`;
    return unrecorded(assignment, mark, failure("SESSION_WRITE_FAILED", message));
  }
  try {
    return await record(assignment, mark);
  } catch (error) {
    if (!(error instanceof StepwellError) || error.retryable) throw error;
    return unrecorded(assignment, mark, failureOf(error));
  }
}

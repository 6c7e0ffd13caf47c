import type { Input } from "../../core/record/inputs.ts";
import type { Run } from "../../core/record/run.ts";
import { allowanceOf, openTasks } from "../../core/record/tasks.ts";
import type { ResumeRequest } from "../../core/schema/request.ts";
import { invalid, StepwellError } from "../../core/values/errors.ts";
import { canonical } from "../../core/values/json.ts";
import type { Engine } from "../host/engine.ts";
import { digest, randomId } from "../host/ids.ts";
import { apply } from "./apply.ts";
import { goneLeases, startDrivers } from "./drivers.ts";
import { watchRun } from "./watch.ts";

/** How long an answer waits for its run to stop again, as it does soon after the answer to another of its calls. */
const STOPPING_MS = 15_000;

async function onceStopped<T>(engine: Engine, run: Run, work: () => Promise<T>): Promise<T> {
  const end = engine.clock.now() + STOPPING_MS;
  const watch = watchRun(engine, run);
  try {
    for (; ; await watch.next(250)) {
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof StepwellError && error.code === "RUN_STOPPING") || engine.clock.now() >= end)
          throw error;
      }
    }
  } finally {
    watch.close();
  }
}

/** Continues a run as the caller has just seen it. `keyId` is the API key's. */
export async function resumeRun(
  engine: Engine,
  seen: Run,
  request: ResumeRequest,
  { keyId, keyName, idempotencyKey }: { keyId: string; keyName?: string; idempotencyKey?: string },
): Promise<Run | undefined> {
  const { budget, outcome, retry, callId, ifAttempt, decidedBy = keyName ?? keyId } = request;
  if (outcome && retry)
    throw invalid("REQUEST_INVALID", [{ path: ["retry"], message: "Give either outcome or retry" }]);
  const answer = retry ? { retry } : outcome;
  if (callId && !answer)
    throw invalid("REQUEST_INVALID", [
      { path: ["callId"], message: "Say what came of this call: add outcome or retry" },
    ]);
  const gone = goneLeases(engine, seen);
  if (gone.length) await apply(engine, seen, { type: "tick", gone });
  const input: Input = {
    type: "resume",
    attempt: seen.cursor.attempt,
    budget: allowanceOf(budget),
    resolution: answer && { ...answer, callId, decidedBy, keyId },
    hash: digest(canonical({ budget, answer, callId })),
    // With a key, a write that landed unseen is told from someone else's resume.
    key: idempotencyKey ? digest(idempotencyKey) : ifAttempt === undefined ? undefined : randomId(),
    ifAttempt,
  };
  const resumed = await (callId
    ? onceStopped(engine, seen, () => apply(engine, seen, input))
    : apply(engine, seen, input));
  if (resumed) await startDrivers(engine, resumed.run, openTasks(resumed.run), randomId());
  return resumed?.run;
}

import type { WebhookStep } from "../schema/manifest.ts";
import { nodeAt, type Plan } from "../schema/program.ts";
import { failure } from "../values/errors.ts";
import { byteLength, type Json } from "../values/json.ts";
import { allSlots, setSlots } from "../values/scope.ts";
import type { Change } from "./change.ts";
import { isOwnFault, type Run, type Stop, type Task } from "./run.ts";
import { finishTask, idempotencyKeyOf, isWork, type Unfinished, type WorkTask } from "./tasks.ts";
import { effectOf, requestOf } from "./webhook.ts";

/** An irreversible call that may or may not have acted. One that is `abandoned` can no longer be settled. */
export type CallInDoubt = {
  callId: string;
  runId: string;
  stepId: string;
  taskId: number;
  toolName?: string;
  toolCallId?: string;
  /** A tool's arguments, or a webhook's method, URL and body. Large ones give way to the start of their JSON. */
  input?: Json;
  inputStart?: string;
  idempotencyKey: string;
  abandoned?: boolean;
};

/** A run's error is in its record and in its parent's, beside those of up to 63 others. */
const SHOWN_INPUT_BYTES = 2000;

export function isIrreversible({ program }: Plan, { job, owner }: Task): boolean {
  if (job.kind === "tool" || job.kind === "function" || job.kind === "run") return job.once === true;
  return job.kind === "webhook" && effectOf(nodeAt<WebhookStep>(program, owner?.step ?? -1).step) === "irreversible";
}

/** A call that is let run again, and is then in doubt again, has a new id. So an old answer cannot settle it. */
export const callIdOf = (runId: string, { id, repeats = 0 }: Pick<Task, "id" | "repeats">): string =>
  `call_${id}_${repeats}@${runId}`;

type Reading = Pick<Change, "run" | "plan" | "values">;

function madeBy({ run, plan, values }: Reading, task: WorkTask): Partial<CallInDoubt> {
  if (task.job.kind === "tool") {
    const { id, name, input } = values.get(task.job.call);
    return { toolCallId: id, toolName: name, input: values.get(input) };
  }
  if (task.job.kind === "run") return {};
  if (task.job.kind === "function") return { input: values.get(values.get(task.job.bindings).input ?? { is: null }) };
  const request = requestOf(run, plan, values, task);
  if ("code" in request) return {};
  const { method, body, ownKey } = request;
  const { connection } = nodeAt<WebhookStep>(plan.program, task.owner.step).step;
  const { origin, pathname, search } = new URL(request.url, "http://connection");
  const shownOrigin = connection === undefined ? origin : "";
  // Headers are never shown, and neither is what the host has written for another tenant. Both can hold secrets.
  const input = plan.settings.confidential
    ? { method, connection, url: shownOrigin }
    : { method, connection, url: shownOrigin + pathname + search, body };
  return { input, idempotencyKey: ownKey };
}

function describe(change: Reading, task: WorkTask, sentKey?: string): CallInDoubt {
  const { run, plan } = change;
  const { input, idempotencyKey, ...names } = madeBy(change, task);
  const isLarge = byteLength(input) > SHOWN_INPUT_BYTES;
  return {
    callId: callIdOf(run.runId, task),
    runId: run.runId,
    stepId: nodeAt(plan.program, task.owner.step).step.id,
    taskId: task.id,
    ...names,
    ...(isLarge ? { inputStart: JSON.stringify(input).slice(0, SHOWN_INPUT_BYTES / 2) } : { input }),
    idempotencyKey: sentKey ?? idempotencyKey ?? idempotencyKeyOf(run, task),
  };
}

/** The task stays in the record, and is not claimed again, until an operator has said what came of it. */
export function markInDoubt(change: Change, task: WorkTask, cause: string, sentKey?: string): void {
  task.doubt = change.values.put(describe(change, task, sentKey));
  finishTask(task, { failure: failure("OUTCOME_UNKNOWN", cause), unknown: true });
}

export const tasksInDoubt = ({ run, values }: Pick<Change, "run" | "values">): WorkTask[] =>
  run.tasks.filter(isWork).filter(({ result }) => result && (values.get(result) as Partial<Unfinished>).unknown);

/** The ids of the calls, here or in a sub-run, that a resume can settle. */
export const openDoubts = (change: Pick<Change, "run" | "values">): string[] => [
  ...tasksInDoubt(change).map((task) => callIdOf(change.run.runId, task)),
  ...change.run.children.flatMap(({ owner, doubts = [] }) => (owner ? doubts : [])),
];

export const namedCall = (stop: Stop | undefined): string | undefined =>
  stop?.reason === "outcome_unknown" ? (stop.error?.details?.callId as string | undefined) : undefined;

export function stopInDoubt(change: Change, taskId: number): Stop {
  const { run, values } = change;
  const task = run.tasks.find(({ id }) => id === taskId) as WorkTask;
  task.doubt ??= values.put(describe(change, task));
  const call = values.get(task.doubt);
  const { failure: cause } = values.get(task.result ?? { is: null }) as Unfinished;
  const what = call.toolName
    ? `irreversible tool "${call.toolName}"`
    : `${task.job.kind === "webhook" ? "request" : "function"} of the step "${call.stepId}"`;
  const message = `${cause.message} The ${what} may or may not have acted. Find out, then resume the run with the call's id and its outcome, or allow a retry.`;
  return { reason: "outcome_unknown", error: failure("OUTCOME_UNKNOWN", message, call) };
}

/** A call can fall into doubt while the run is failing for another reason. Nobody may then go on from that failure. */
export function putDoubtFirst(change: Change): void {
  const { run } = change;
  if (!run.stop || !isOwnFault(run.stop) || run.stop.abrupt) return;
  const [task] = tasksInDoubt(change);
  const child = run.children.find(({ owner, doubts, stop }) => owner && doubts?.includes(namedCall(stop) ?? ""));
  if (task) run.stop = stopInDoubt(change, task.id);
  else if (child?.stop) run.stop = { reason: child.stop.reason, error: child.stop.error };
}

/** Notes the irreversible calls that a frame has under way or in doubt. Its tasks are about to be dropped. */
export function abandonCalls(change: Change, frame: number): void {
  const { run, plan, values } = change;
  for (const task of run.tasks.filter(isWork)) {
    if (task.owner.frame !== frame || !isIrreversible(plan, task) || !(task.lease || task.doubt)) continue;
    const call = task.doubt ? values.get(task.doubt) : describe(change, task);
    const slot = values.put({ ...call, abandoned: true });
    run.abandoned ??= {};
    setSlots(values, run.abandoned, { [call.callId]: slot });
    change.emit("call.abandoned", task.owner, { callId: call.callId }, { call: slot });
  }
}

/** A run's own calls in doubt, without those of its sub-runs. A task of format 1 has no description of its call. */
export function ownCallsInDoubt(reading: Reading): CallInDoubt[] {
  const { run, values } = reading;
  const open = tasksInDoubt(reading).map((task) => (task.doubt ? values.get(task.doubt) : describe(reading, task)));
  const abandoned = values.getAll(Object.values(allSlots(values, run.abandoned ? [run.abandoned] : [])));
  return [...open, ...abandoned] as CallInDoubt[];
}

/** The children, past and present, whose records hold more calls in doubt. */
export const childrenInDoubt = ({ children, abandonedIn = [] }: Run): number[] => [
  ...abandonedIn,
  ...children.flatMap(({ id, doubts }) => (doubts ? [id] : [])),
];

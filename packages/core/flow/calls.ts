import type { Change } from "../record/change.ts";
import type { Place, Task } from "../record/run.ts";
import type { WorkTask } from "../record/tasks.ts";
import { fundedWork, isHeldBack, isWork } from "../record/tasks.ts";
import { isForCalls, waitIn } from "../record/waits.ts";
import type { ProviderLimits, Queue } from "../schema/flow.ts";
import type { PromptStep } from "../schema/manifest.ts";
import { labelOf, modelOf } from "../schema/models.ts";
import { nodeAt } from "../schema/program.ts";
import { own } from "../values/json.ts";
import type { Queues } from "./queues.ts";

/* Each attempt at a model call has its own places: one if its provider has limits, and one after the provider's error. */

/** The parts of the host's config that count here. They are those of now, since a limit must hold across all runs. */
export type Providers = {
  providers?: Record<string, { limits?: ProviderLimits }>;
  models?: Record<string, { provider: string; model: string }>;
};

/** These keep a commit within one transaction. */
const MAX_CALL_PLACES = 32;
const MAX_TAKEN_AT_ONCE = 8;

/** How many calls try a provider again at once, until their results say otherwise. */
export const FIRST_PACE = 4;

export const providerQueueName = (provider: string): string => `provider/${encodeURIComponent(provider)}`;

export function calledBy(
  { plan }: Pick<Change, "plan">,
  task: WorkTask,
  { models }: Providers,
): ReturnType<typeof labelOf> {
  const { step } = nodeAt<PromptStep>(plan.program, task.owner.step);
  return labelOf(modelOf(plan.program.manifest, step, task.job.kind === "model" && task.job.fallback), models);
}

function providerQueue(provider: string, { providers }: Providers): Queue | undefined {
  const { concurrency, requestsPerMinute: requests, tokensPerMinute: tokens } = own(providers, provider)?.limits ?? {};
  const rate = requests || tokens ? { perMs: 60_000, requests, tokens } : undefined;
  if (!concurrency && !rate) return undefined;
  return { name: providerQueueName(provider), label: { provider }, places: concurrency, rate };
}

/** The queues that a task's next attempt must pass, in order. */
function needsOf(change: Change, task: WorkTask, host: Providers): Queue[] {
  const { run, plan, now } = change;
  const { provider = "", model = "" } = calledBy(change, task, host);
  const hasOwnKey = plan.settings.terms?.ownKeys?.includes(provider);
  const limited = hasOwnKey && !task.call ? undefined : providerQueue(task.call?.provider ?? provider, host);
  // Only a worker can tell how large the request is, so one is let through to measure it.
  task.measures = (limited?.rate?.tokens !== undefined && !task.call) || undefined;
  const name = ["recovery", ...[provider, model, ...(hasOwnKey ? [run.tenant] : [])].map(encodeURIComponent)].join("/");
  // When its patience ends, a call makes a last try of its own.
  const recovery = task.trouble && task.trouble.until > now && { name, label: { provider, model }, places: FIRST_PACE };
  return task.measures ? [] : [recovery || [], limited ?? []].flat();
}

/** `isBusy`: the commit keeps losing races, so it takes no place, and leaves that to the next. */
export function moveCalls(change: Change, queues: Queues, host: Providers, isBusy: boolean): void {
  const { run, plan, now } = change;
  const isReady = (task: Task): task is WorkTask =>
    isWork(task) && task.job.kind === "model" && (task.notBefore ?? 0) <= now;
  const ready = plan.settings.live || isHeldBack(run) ? [] : fundedWork(run).filter(isReady);
  const needs = new Map(ready.map((task) => [task.id, needsOf(change, task, host)]));
  const placesOfCalls = (): Place[] => run.places?.filter(({ task }) => task !== undefined) ?? [];

  for (const place of placesOfCalls()) {
    const task = run.tasks.find(({ id }) => id === place.task);
    const isAhead =
      task?.attempts === place.attempts && needs.get(task?.id ?? 0)?.some(({ name }) => name === place.queue);
    if (!task?.lease && !isAhead) queues.leave(place);
  }

  // A tenant's own manifest could otherwise put its calls ahead of everyone's.
  const priority = plan.settings.terms?.ranksCalls ? plan.settings.flow?.priority : undefined;
  const patience = new Map<string, number>();
  let taken = 0;
  const pass = (task: WorkTask, queue: Queue): boolean => {
    const { name } = queue;
    if (placesOfCalls().some((place) => place.task === task.id && place.queue === name)) return true;
    const tokens = queue.rate?.tokens && task.call?.tokens;
    const isLater = !queues.isResting(name) && (isBusy || taken >= MAX_TAKEN_AT_ONCE);
    // The run's own calls make room as they end. A task that has one place must be able to get its other.
    const isFull = placesOfCalls().length >= MAX_CALL_PLACES && !placesOfCalls().some((one) => one.task === task.id);
    change.unfinished ||= isLater;
    const place = isLater || isFull ? undefined : queues.enter(queue, { priority, tokens });
    if (place) {
      taken += 1;
      queues.keep({ ...place, task: task.id, attempts: task.attempts });
    } else if (!isFull) {
      const until = (name.startsWith("recovery/") && task.trouble?.until) || Number.POSITIVE_INFINITY;
      patience.set(name, Math.min(until, patience.get(name) ?? until));
    }
    return place !== undefined;
  };
  for (const task of run.tasks) delete task.held;
  for (const task of ready) if (!needs.get(task.id)?.every((queue) => pass(task, queue))) task.held = true;

  for (const wait of run.waits.filter(isForCalls)) if (!patience.has(wait.queue)) queues.giveUp(wait);
  for (const [name, until] of patience) {
    const wait = waitIn(run, name);
    if (wait && until < (wait.deadline ?? Number.POSITIVE_INFINITY)) wait.deadline = until;
  }
}

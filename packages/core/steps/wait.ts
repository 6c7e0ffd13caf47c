import { submittedAt } from "../record/children.ts";
import type { Stop } from "../record/run.ts";
import { keyProblem } from "../record/signals.ts";
import type { At, StepType } from "../record/step.ts";
import { done, failed } from "../record/step.ts";
import type { Received } from "../record/waits.ts";
import { takeWait } from "../record/waits.ts";
import type { SleepStep, WaitStep } from "../schema/manifest.ts";
import { failure } from "../values/errors.ts";
import type { Json } from "../values/json.ts";
import { firstMissing, metered, renderJson } from "../values/template.ts";
import { durationProblem, isoOf, msOf, timeOf, timeProblem } from "../values/time.ts";

/** A longer sleep suspends the run. */
const BRIEF_MS = 60_000;

const filledIn = ({ variables }: At, template: Json): Json => renderJson(template, metered(variables.lookup));

const badField = ({ node }: At, field: string, problem: string | undefined): Stop =>
  failed(failure("WAIT_INVALID", `The ${field} of the step "${node.step.id}" cannot be used. ${problem}.`));

function deadlineAfter(at: At, field: string, template: Json): number | Stop {
  const value = filledIn(at, template);
  const ms = msOf(value);
  return ms === undefined ? badField(at, field, durationProblem(value)) : at.change.now + ms;
}

function wakingTime(at: At<SleepStep>): number | Stop {
  const { duration = 0, until } = at.node.step;
  if (until === undefined) return deadlineAfter(at, "duration", duration);
  const value = filledIn(at, until);
  return timeOf(value) ?? badField(at, "until", timeProblem(value));
}

export const sleepStep: StepType<SleepStep> = {
  begin: () => ({}),
  poll(at, state) {
    const { change, owner } = at;
    if (state.wait !== undefined) return takeWait(change.run, state.wait) && done();
    const deadline = wakingTime(at);
    if (typeof deadline !== "number") return deadline;
    if (deadline <= change.now) return done();
    state.wait = change.nextId();
    const brief = deadline - change.now <= BRIEF_MS || undefined;
    change.run.waits.push({ kind: "sleep", id: state.wait, owner, deadline, brief });
    change.emit("wait.started", owner, { kind: "sleep", until: isoOf(deadline) });
    return undefined;
  },
};

/** A key with a part missing would match the signals of unrelated things. */
function keyOf(at: At<WaitStep>): string | Stop | undefined {
  const { key: template } = at.node.step;
  if (template === undefined) return undefined;
  const missing = firstMissing(template, at.variables.lookup);
  const key = filledIn(at, template);
  const problem = missing
    ? `{{ ${missing} }} has no value. Give it one, or skip the step with "when"`
    : keyProblem(key);
  return problem ? badField(at, "key", problem) : String(key);
}

function listen(at: At<WaitStep>): number | Stop {
  const { change, node, owner } = at;
  const { signal, timeout, lookback } = node.step;
  const key = keyOf(at);
  if (typeof key === "object") return key;
  const deadline = timeout === undefined ? undefined : deadlineAfter(at, "timeout", timeout);
  if (typeof deadline === "object") return deadline;

  const [id, names] = [change.nextId(), [...new Set([signal].flat())]];
  const since = submittedAt(change.run) - (msOf(lookback) ?? 0);
  const overdue = deadline === change.now || undefined;
  change.run.waits.push({ kind: "signal", id, owner, names, key, since, deadline, overdue, asked: 1, answered: 0 });
  const until = deadline === undefined ? undefined : isoOf(deadline);
  change.emit("wait.started", owner, { kind: "signal", signal: names, key, until });
  return id;
}

export const waitStep: StepType<WaitStep> = {
  begin: () => ({}),
  poll(at, state) {
    const { change, node } = at;
    const wait = state.wait ?? listen(at);
    if (typeof wait !== "number") return wait;
    state.wait = wait;
    const result = takeWait<Received>(change.run, wait);
    if (!result) return undefined;
    delete state.wait;
    if (node.step.onTimeout === "continue" || change.values.get(result).received) return done(result);
    const names = [node.step.signal].flat().join(" or ");
    const message = `The step "${node.step.id}" got no signal ${names} in time. Resume the run to wait again, or set onTimeout: continue.`;
    return failed(failure("SIGNAL_NOT_RECEIVED", message));
  },
};

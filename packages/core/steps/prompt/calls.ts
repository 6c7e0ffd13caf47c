import { requestApproval, takeDecision } from "../../record/approvals.ts";
import { dismiss, pollChild, startChild } from "../../record/children.ts";
import { stopInDoubt } from "../../record/doubts.ts";
import type { OfCall } from "../../record/events.ts";
import type { CallState, PromptState, Round } from "../../record/frames.ts";
import type { ApprovalNeed, Question } from "../../record/inputs.ts";
import type { Call, WorkResult } from "../../record/results.ts";
import type { Correction, Work } from "../../record/run.ts";
import { type Decision, isOwnFault, type Stop, TOOL_FATAL } from "../../record/run.ts";
import type { At } from "../../record/step.ts";
import { failed } from "../../record/step.ts";
import { addWork, takeResult } from "../../record/tasks.ts";
import { hasRoom } from "../../record/tree-limits.ts";
import type { CalledAgentResult } from "../../sessions/turn.ts";
import { agentToolOf } from "../../sessions/turn.ts";
import { type Failure, failure } from "../../values/errors.ts";
import { asText, type Json, type JsonObject } from "../../values/json.ts";
import { DEFAULTS } from "../../values/limits.ts";
import { mask } from "../../values/mask.ts";
import type { Slot } from "../../values/slots.ts";
import { spend, write } from "./state.ts";

const isRead = ({ verdict }: Call): boolean => verdict.do === "run" && verdict.effect === "read";

const named = ({ id, name }: Call): OfCall => ({ toolCallId: id, toolName: name });

export const maskFieldsOf = ({ decisions = [] }: Call): string[] =>
  decisions.flatMap(({ maskFields = [] }) => maskFields);

/** For a result that no tool's task has masked: an operator's, a client's or another agent's. */
export const maskResult = (call: Call, output: Json): Json => mask(output, maskFieldsOf(call));

function record(at: At, state: PromptState, call: Call, { output, error }: WorkResult, ran: boolean): CallState {
  write(at, state, {
    kind: "result",
    callId: call.id,
    name: call.name,
    input: call.corrected ? call.input : undefined,
    output,
    error,
    effect: (ran && !isRead(call)) || undefined,
  });
  const used = state.record?.used;
  const { step } = at.node;
  if (
    !error &&
    used &&
    !used.includes(call.name) &&
    step.type === "prompt" &&
    step.contract?.requiredTools?.includes(call.name)
  )
    used.push(call.name);
  return "answered";
}

/** Answers a call that no settled task has announced. */
function answer(at: At, state: PromptState, call: Call, result: WorkResult, ran = false): CallState {
  const { output, error } = result;
  const data = { ...named(call), failed: error !== undefined, errorCode: error?.code, error, rejected: !ran };
  at.change.emit("model.tool.completed", at.owner, data, { output });
  return record(at, state, call, result, ran);
}

function refusal({ expired, response }: Decision): Failure {
  if (expired)
    return failure("APPROVAL_EXPIRED", "The call was not run: it needs approval, and nobody decided in time.");
  const why = response === undefined ? "" : ` The reason given: ${asText(response).slice(0, 2000)}`;
  return failure("APPROVAL_REJECTED", `The call was not run: its approval was refused, so it is denied.${why}`);
}

function askPerson({ change, owner }: At, call: Call, need: ApprovalNeed & Question): CallState {
  const { reason, timeoutMs, details, isResult } = need;
  const shown = { input: call.input, ...(details && { details: change.values.put(details) }) };
  return { wait: requestApproval(change, owner, { kind: "tool", ...named(call), reason }, shown, timeoutMs), isResult };
}

function admit(at: At, state: PromptState, call: Call, barred: Failure | undefined): CallState {
  const { change, owner } = at;
  const { verdict } = call;
  change.emit("model.tool.requested", owner, named(call), { input: call.input });
  for (const decision of call.decisions ?? []) change.emit("policy.decision", owner, { ...named(call), ...decision });
  if (verdict.do === "stop") return answer(at, state, call, { error: verdict.error });
  if (verdict.do === "answer") {
    const output = verdict.output === undefined ? undefined : change.values.put(verdict.output);
    return answer(at, state, call, { output, error: verdict.error });
  }
  if (barred) return answer(at, state, call, { error: barred });
  return verdict.approval ? askPerson(at, call, verdict.approval) : "cleared";
}

/** Opens a round, asking for all of its approvals at once. `bar` says why the call at an index must not run. */
export function beginRound(
  at: At,
  state: PromptState,
  calls: Call[],
  bar: (index: number) => Failure | undefined,
): void {
  const first = state.proposed ?? 0;
  state.proposed = first + calls.length;
  const states = calls.map((call, index) => admit(at, state, call, bar(index)));
  if (states.some((one) => one !== "answered")) state.round = { calls: at.change.values.store(calls), first, states };
}

function addCall(
  { change, node, owner }: At,
  { transcript }: PromptState,
  round: Round,
  call: Call,
  index: number,
  reported?: Slot<CalledAgentResult>,
): CallState {
  const { effect, retries, timeoutMs = DEFAULTS.toolTimeoutMs } = call.verdict.do === "run" ? call.verdict : {};
  const slot = { ref: round.calls, at: index, bytes: 0 };
  const [once, decision] = [effect === "irreversible" || undefined, round.decisions?.[index]];
  const again = (node.step.type === "tool" && transcript.count > 0) || undefined;
  const job: Work = { kind: "tool", call: slot, serial: round.first + index, once, retries, again, decision, reported };
  return { task: addWork(change, owner, job, timeoutMs) };
}

/** An agent that a turn calls has a task before its run and one after it, in which the turn's tool hooks are called. */
const isAgentTool = ({ change }: At, { verdict }: Call): boolean =>
  verdict.do === "delegate" && agentToolOf(change.plan, verdict.agent) !== undefined;

function delegate(at: At, state: PromptState, call: Call): CallState {
  const { verdict } = call;
  const input = at.change.values.get(call.input) as JsonObject;
  const { goal, ...given }: JsonObject = isAgentTool(at, call) ? { goal: input.request } : input;
  const variables = Object.entries(given).map(([key, value]) => ({ key, value: value ?? null }));
  const agent = verdict.do === "delegate" ? verdict.agent : call.name;
  const child = startChild(at, { agent, variables, goal: goal === undefined ? undefined : asText(goal) }, named(call));
  return typeof child === "number" ? { child } : answer(at, state, call, { error: child.error });
}

const launch = (at: At, state: PromptState, round: Round, call: Call, index: number): CallState =>
  call.verdict.do === "run" || isAgentTool(at, call)
    ? addCall(at, state, round, call, index)
    : delegate(at, state, call);

/** Puts an approver's arguments in the place of those that were proposed. */
function correct({ change, owner }: At, round: Round, index: number, { input, masked, decisions }: Correction): void {
  const { values } = change;
  const calls = values.load<Call[]>(round.calls);
  const call = { ...(calls[index] as Call), input: values.put(input), masked, decisions, corrected: true };
  for (const decision of decisions ?? []) change.emit("policy.decision", owner, { ...named(call), ...decision });
  round.calls = values.store(calls.with(index, call));
}

/** Takes in whatever the call was waiting for, if that has come. */
function collect(at: At, state: PromptState, round: Round, call: Call, index: number): CallState | Stop {
  const { change } = at;
  const current = round.states[index] ?? "answered";
  if (typeof current === "string") return current;
  if ("wait" in current) {
    const decision = takeDecision(change, current.wait);
    if (!decision) return current;
    if (!decision.approved) return answer(at, state, call, { error: refusal(decision) });
    const { response = null } = decision;
    if (current.isResult)
      return answer(at, state, call, { output: change.values.put(maskResult(call, response)) }, true);
    if (decision.correction) correct(at, round, index, decision.correction);
    if (change.run.turn) round.decisions = { ...round.decisions, [index]: change.values.put(response) };
    return "cleared";
  }
  if ("task" in current) {
    const result = takeResult<WorkResult>(change, current.task);
    if (!result) return current;
    if ("failure" in result)
      return result.unknown ? stopInDoubt(change, current.task) : answer(at, state, call, { error: result.failure });
    if (result.attested) return answer(at, state, call, result, true);
    if (result.question) return askPerson(at, call, result.question);
    if (result.delegates) return delegate(at, state, call);
    at.variables.setAll(result.sets);
    if (result.ends) state.ending = result.output ?? { is: null };
    round.states[index] = record(at, state, call, result, true);
    return result.error?.code === TOOL_FATAL ? failed(result.error) : "answered";
  }
  const end = pollChild(change, current.child);
  if (!end) return current;
  const { reason, error } = end;
  // A model could talk its way around these, so they stop the caller too.
  if (reason !== "completed" && !isOwnFault(end)) return { reason, error };
  for (const child of change.run.children) if (child.id === current.child) dismiss(child);
  spend(state, end.usage.costMicroUsd);
  if (isAgentTool(at, call))
    return addCall(
      at,
      state,
      round,
      call,
      index,
      (error ? change.values.put({ error }) : end.output) as Slot<CalledAgentResult>,
    );
  const isMasked = end.output && maskFieldsOf(call).length > 0;
  const output = isMasked ? change.values.put(maskResult(call, change.values.get(end.output as Slot))) : end.output;
  return answer(at, state, call, error ? { error } : { output }, true);
}

/**
 * Runs the round's calls in the model's order, except that neighbouring reads run side by side.
 * The round is removed from the state once every call has its answer.
 */
export function pollRound(at: At, state: PromptState, round: Round): Stop | undefined {
  let unanswered: "none" | "reads" | "effects" = "none";
  const callAt = (index: number): Call => at.change.values.load<Call[]>(round.calls)[index] as Call;
  for (const index of round.states.keys()) {
    let next = collect(at, state, round, callAt(index), index);
    if (typeof next === "object" && "reason" in next) {
      if (round.states.every((one) => one === "answered")) delete state.round;
      return next;
    }
    const call = callAt(index);
    const mayRun = unanswered === "none" || (unanswered === "reads" && isRead(call) && hasRoom(at.change.run));
    if (next === "cleared" && mayRun) next = launch(at, state, round, call, index);
    round.states[index] = next;
    if (next !== "answered" && unanswered !== "effects") unanswered = isRead(call) ? "reads" : "effects";
  }
  if (unanswered === "none") delete state.round;
  return undefined;
}

/** A provider refuses a history in which a call has no result, so each one that is cut short gets a stand-in. */
export function abandonRound(at: At, state: PromptState, round: Round): void {
  for (const [index, call] of at.change.values.load<Call[]>(round.calls).entries()) {
    const current = round.states[index] ?? "answered";
    const task =
      typeof current === "object" && "task" in current
        ? at.change.run.tasks.find(({ id }) => id === current.task)
        : undefined;
    const final = task?.result ? collect(at, state, round, call, index) : current;
    if (final === "answered" || round.states[index] === "answered") continue;
    const began = (task?.attempts ?? 0) > 0 || (typeof final === "object" && "child" in final);
    const message = began
      ? "The call was cancelled while it was running. It may or may not have acted."
      : "The call was cancelled before it ran.";
    answer(at, state, call, { error: failure("TOOL_CANCELLED", message) }, began);
  }
  delete state.round;
}

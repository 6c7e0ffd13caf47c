import type { Change } from "../record/change.ts";
import type { LoggedEvent } from "../record/events.ts";
import type { Owner } from "../record/run.ts";
import type { EventName, OpenRound } from "../record/turn.ts";
import { nodeAt } from "../schema/program.ts";
import { isNode } from "../sessions/agent-tree.ts";
import type { EventActions, EventDraft } from "../sessions/event-schema.ts";
import { getFunctionCalls, hasActions, mergeActions, REQUEST_CONFIRMATION, responseOf } from "../sessions/events.ts";
import { agentAt, signatureOf, turnOf } from "../sessions/turn.ts";
import { failure } from "../values/errors.ts";
import { isObject } from "../values/json.ts";
import { requestId } from "./questions.ts";
import { addToOutbox, editTurn, turnEvent, turnIn } from "./values.ts";

/* What a turn's session is to hear of the run: its tasks' drafts, its tools' results and its decisions. */

const INTERRUPTED = failure(
  "TOOL_INTERRUPTED",
  "The turn stopped before this call had a result. If the tool had begun, it may have acted.",
);

function add(change: Change, { step, frame }: Owner, name: EventName, draft: EventDraft): void {
  const placed = agentAt(change.plan, step);
  const path = placed && isNode(placed) ? placed.path.map(({ name }) => name).join(".") : undefined;
  const signed = { ...draft, ...signatureOf(change.plan, placed), ...(path && { nodeInfo: { path } }) };
  addToOutbox(change, turnEvent(change, [frame, ...name], signed));
}

/** A tool node's call has no reply before it, and a resumed turn's round has been closed once. */
function roundOf(change: Change, { step, frame }: Owner, latest: EventName): OpenRound {
  const rounds = editTurn(change, "rounds");
  rounds[frame] = { step, waiting: [], results: [], ...rounds[frame], latest };
  delete turnIn(change).closedFor;
  return rounds[frame];
}

/** The calls in a model's reply open a round. */
export function addDraft(change: Change, owner: Owner, name: EventName, draft: EventDraft, isReply: boolean): void {
  add(change, owner, name, draft);
  delete turnIn(change).closedFor;
  const waiting = getFunctionCalls(draft).map(({ id = "", name = "" }) => ({ id, name }));
  if (isReply && waiting.length) editTurn(change, "rounds")[owner.frame] = { step: owner.step, waiting, results: [] };
}

export function addActions(change: Change, owner: Owner, name: EventName, actions?: Partial<EventActions>): void {
  const round = roundOf(change, owner, name);
  round.actions = mergeActions(round.actions, actions);
}

function respond(change: Change, frame: number, round: OpenRound, name: EventName): void {
  const { step, results, actions } = round;
  const outputs = change.values.getAll(results.map(({ output = { is: null } }) => output));
  const parts = results.map(({ id, name, error }, at) => ({
    functionResponse: { id, name, response: responseOf({ callId: id, name, output: outputs[at], error }) },
  }));
  const isToolNode = nodeAt(change.plan.program, step).step.type === "tool";
  // A manifest's tool step answers no call of the conversation's, so the session gets only what it has changed.
  const isSilent = isToolNode && !turnOf(change.plan).agent;
  const output = isToolNode && !isSilent && !results[0]?.error ? parts[0]?.functionResponse.response : undefined;
  const content = parts.length && !isSilent ? { role: "user", parts } : undefined;
  if (content || (actions && hasActions(actions))) add(change, { step, frame }, name, { content, actions, output });
  const rounds = editTurn(change, "rounds");
  if (round.waiting.length) rounds[frame] = { ...round, results: [], actions: undefined };
  else delete rounds[frame];
}

function addResult(change: Change, owner: Owner, name: EventName, { data = {}, slots }: LoggedEvent): void {
  const [turn, round] = [turnIn(change), roundOf(change, owner, name)];
  const { toolCallId: id = "", toolName = "", error, rejected, errorCode } = data;
  round.results.push({ id, name: toolName, output: slots?.output, error });
  round.waiting = round.waiting.filter((call) => call.id !== id);
  round.ran ||= !rejected || errorCode === "APPROVAL_REJECTED";
  if (round.waiting.length) return;
  turn.futileRounds = round.ran ? 0 : turn.futileRounds + 1;
  respond(change, owner.frame, round, name);
}

/** Gives out the results that have come. If the turn has ended, calls that have none get a stand-in. */
export function closeRounds(change: Change, occasion: string): void {
  if (!turnIn(change).rounds) return;
  const { stop } = change.run;
  for (const [frame, round] of Object.entries(editTurn(change, "rounds"))) {
    if (stop) round.results.push(...round.waiting.splice(0).map((call) => ({ ...call, error: INTERRUPTED })));
    respond(change, Number(frame), round, stop ? ["ended", occasion] : ["paused", ...(round.latest ?? [])]);
  }
}

/** However an approval was decided, the history shows it as the user's answer. A credential is never part of one. */
function addDecision(change: Change, { data: { approvalId = "", approved } = {}, slots }: LoggedEvent): void {
  const turn = turnIn(change);
  const name = turn.asked?.[approvalId];
  delete turn.closedFor;
  delete turn.asked?.[approvalId];
  if (!name) return;
  const given = name === REQUEST_CONFIRMATION && slots?.response && change.values.get(slots.response);
  const response = { confirmed: approved, payload: isObject(given) ? given.payload : undefined };
  const parts = [{ functionResponse: { id: requestId(change.run, approvalId), name, response } }];
  addToOutbox(change, turnEvent(change, ["answer", approvalId], { author: "user", content: { role: "user", parts } }));
}

/** Takes in one event of the run's log. `name` is its place there. */
export function noteEvent(change: Change, name: EventName, event: LoggedEvent): void {
  const { type, owner, slots } = event;
  if (!owner) return;
  const { step } = nodeAt(change.plan.program, owner.step);
  const isJoin = step.type === "sequence" && !step.steps.length;
  if (type === "approval.resolved") addDecision(change, event);
  else if (type === "model.tool.completed") addResult(change, owner, name, event);
  else if (type === "step.failed") turnIn(change).failedAgent ??= step.name;
  else if (type === "step.completed" && isJoin)
    add(change, owner, name, { output: slots?.output && change.values.get(slots.output) });
}

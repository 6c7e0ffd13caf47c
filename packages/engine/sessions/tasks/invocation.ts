import type { Run } from "../../../core/record/run.ts";
import type { TurnState } from "../../../core/record/turn.ts";
import type { Message } from "../../../core/schema/messages.ts";
import { modelOf } from "../../../core/schema/models.ts";
import type { Placed } from "../../../core/sessions/agent-tree.ts";
import type { Event, Fields } from "../../../core/sessions/event-schema.ts";
import { signatureOf, turnOf } from "../../../core/sessions/turn.ts";
import { eventId, unstoredState } from "../../../core/turns/values.ts";
import { own } from "../../../core/values/json.ts";
import { BYTES_PER_TOKEN, sizeOf } from "../../context/size.ts";
import type { Engine } from "../../host/engine.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { loadRun } from "../../runs/records.ts";
import { LogReader } from "../../store/log.ts";
import { toMessages } from "../agents/contents.ts";
import type { InvocationContext } from "../agents/context.ts";
import type { IsEnough } from "../store/history.ts";
import { readRecent } from "../store/history.ts";
import { storeOf } from "../store/keys.ts";
import { holdSession } from "../store/session-head.ts";
import type { Session } from "../store/sessions.ts";
import { sessionOf } from "../store/sessions.ts";
import { readState } from "../store/state.ts";

type InTurn = Omit<Assignment, "task">;

/** The most that any model of the run can be sent, in bytes. */
export function windowBytes({ engine, plan: { program } }: InTurn): number {
  const { manifest, nodes } = program;
  const models = nodes.flatMap(({ step }) =>
    step.type === "prompt" ? [false, true].flatMap((fallback) => modelOf(manifest, step, fallback) ?? []) : [],
  );
  const profiles = engine.host.config.models;
  const tokens = models.map((model) =>
    typeof model === "object" && "ref" in model ? own(profiles, model.ref)?.capabilities?.maxInputTokens : undefined,
  );
  const most = tokens.length
    ? Math.max(...tokens.map((one) => one ?? Number.POSITIVE_INFINITY))
    : Number.POSITIVE_INFINITY;
  return Math.min(most * BYTES_PER_TOKEN, manifest.limits?.maxInputBytes ?? Number.POSITIVE_INFINITY);
}

/** Whether the events reach back to the turn's own message. */
export const holdsTurn = (run: Run, events: Event[]): boolean =>
  run.turn?.stage === "new" || events.some(({ id }) => id === eventId(run, "message"));

/** Users' code is given the whole turn, and as much before it as a model could be. */
function fillsWindow(assignment: InTurn): IsEnough {
  const window = windowBytes(assignment);
  const messagesIn = (events: Event[]): Message[] =>
    events.flatMap(({ content }) => (content ? toMessages(content) : []));
  return (events) =>
    Number.isFinite(window) && holdsTurn(assignment.run, events) && sizeOf(messagesIn(events)) > window;
}

/** Changes only move up, from a called agent to its caller to the session, so reading in that order misses none. */
async function unstoredBy(engine: Engine, { tenant, turn, parent }: Run, log: LogReader): Promise<Fields> {
  const caller = parent && (await loadRun(engine.table, { tenant, runId: parent.runId }));
  const heard = caller?.children.find(({ id }) => id === parent?.child)?.heard;
  const own = turn && (await log.read((values) => unstoredState(values, turn, heard)));
  return { ...(caller && (await unstoredBy(engine, caller, new LogReader(engine, caller)))), ...own };
}

/** The session as the turn has it now. An agent that is called as a tool shares its state, and has events of its own. */
export async function sessionSeenBy(assignment: InTurn, isEnough = fillsWindow(assignment)): Promise<Session> {
  const { engine, run, plan, log } = assignment;
  const [store, turn, state] = [storeOf(engine, run.tenant), turnOf(plan), run.turn as TurnState];
  const unstored = await unstoredBy(engine, run, log);
  const { value: head } = await holdSession(store, turn);
  const { ownEvents: items } = state;
  const [stored, events] = await Promise.all([
    readState(store, head),
    items
      ? log.read((values) => structuredClone(values.get<Event[]>({ items, bytes: 0 })))
      : readRecent(store, head, isEnough),
  ]);
  return sessionOf(head, { ...stored, ...structuredClone(unstored) }, events);
}

export async function invocationOf(
  { run, plan, log, signal }: InTurn,
  session: Session,
  placed: Placed | undefined,
): Promise<InvocationContext> {
  const { key, runConfig, message } = turnOf(plan);
  const { author: name, branch } = signatureOf(plan, placed);
  const said = run.turn?.message;
  return {
    invocationId: run.runId,
    appName: key.appName,
    userId: key.userId,
    session,
    agent: { name, description: placed?.agent.description },
    branch,
    userContent: structuredClone(said ? await log.read((values) => values.get(said)) : { role: "user", ...message }),
    runConfig,
    abortSignal: signal,
  };
}

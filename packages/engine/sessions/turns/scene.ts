import type { Notice } from "../../../core/record/events.ts";
import type { Extras } from "../../../core/record/inputs.ts";
import type { Owner } from "../../../core/record/run.ts";
import { suggest } from "../../../core/schema/parse.ts";
import { nodeAt, type Plan } from "../../../core/schema/program.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import type { Json, JsonObject } from "../../../core/values/json.ts";
import type { Engine } from "../../host/engine.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { branchOf, type CodePart, type Placed, placeAll, transferTargets } from "../agents/agent.ts";
import { findFunction, findPlugins } from "../agents/check-agent.ts";
import { ROUTES } from "../agents/compile.ts";
import { Context, type InvocationContext } from "../agents/context.ts";
import { blaming, type Plugin } from "../agents/plugin.ts";
import { checkDraft, type EventActions, type EventDraft } from "../store/event.ts";
import { readRecent } from "../store/history.ts";
import type { Store } from "../store/keys.ts";
import { type Head, holdSession } from "../store/session-head.ts";
import { sessionOf } from "../store/sessions.ts";
import { readState } from "../store/state.ts";
import { eventId, type Memo, readMemo, unstoredState } from "./memo.ts";
import type { Turn } from "./turn-request.ts";

export const turnOf = ({ settings }: Plan): Turn => settings.session as unknown as Turn;

export const storeOf = ({ table, blobs, clock, masterKey }: Engine, tenant: string): Store => ({
  table,
  blobs,
  clock,
  masterKey,
  tenant,
});

/** Undefined when the turn's root is a manifest. */
export function agentNamed(plan: Plan, name: string | undefined): Placed | undefined {
  const { agent } = turnOf(plan);
  const all = agent ? placeAll(agent) : [];
  return all.find((placed) => placed.agent.name === name) ?? all[0];
}

export const agentAt = (plan: Plan, step: number): Placed | undefined =>
  agentNamed(plan, nodeAt(plan.program, step).step.name);

export const signatureOf = ({ program }: Plan, placed: Placed | undefined): { author: string; branch?: string } => ({
  author: placed?.agent.name ?? program.manifest.id ?? "agent",
  branch: placed && branchOf(placed),
});

export async function invocationOf(
  { engine, run, plan, signal }: Omit<Assignment, "task">,
  head: Head,
  memo: Memo | undefined,
  placed: Placed | undefined,
): Promise<InvocationContext> {
  const store = storeOf(engine, run.tenant);
  const { key, runConfig, message } = turnOf(plan);
  const [state, events] = await Promise.all([readState(store, head), readRecent(store, head)]);
  const { author: name, branch } = signatureOf(plan, placed);
  return {
    invocationId: run.runId,
    appName: key.appName,
    userId: key.userId,
    session: sessionOf(head, { ...state, ...(memo && unstoredState(memo)) }, events),
    agent: { name, description: placed?.agent.description },
    branch,
    userContent: events.findLast(({ id }) => id === eventId(run, "message"))?.content ?? message,
    runConfig,
    abortSignal: signal,
  };
}

/** All that one work task of a turn needs in order to run the user's code. */
export interface Scene {
  turn: Turn;
  memo: Memo;
  placed: Placed | undefined;
  plugins: Plugin[];
  context: Context;
  /** Runs a part of the agent that is code, if it has that part. */
  own<T>(part: CodePart, ...args: unknown[]): Promise<T | undefined>;
}

export async function openScene(assignment: Omit<Assignment, "task"> & { task: { owner: Owner } }): Promise<Scene> {
  const { engine, run, plan, log, task } = assignment;
  const turn = turnOf(plan);
  const store = storeOf(engine, run.tenant);
  const placed = agentAt(plan, task.owner.step);
  const [memo, { value: head }] = await Promise.all([readMemo(log, run), holdSession(store, turn)]);
  return {
    turn,
    memo: memo as Memo,
    placed,
    plugins: findPlugins(engine.host, turn.plugins),
    context: new Context(store, await invocationOf(assignment, head, memo, placed), turn.home),
    async own<T>(part: CodePart, ...args: unknown[]) {
      const code = placed && findFunction(engine.host, placed.agent, part);
      return (await blaming("CALLBACK_FAILED", `${part} of "${placed?.agent.name}"`, () => code?.(...args))) as
        | T
        | undefined;
    },
  };
}

/** The variables that take the run where the actions ask. */
export function routeFor(
  { placed }: Scene,
  { escalate, transferToAgent }: EventActions,
  own: Json[] = [],
): Extras["sets"] {
  const targets = placed ? transferTargets(placed).map(({ name }) => name) : [];
  if (transferToAgent !== undefined && !targets.includes(transferToAgent)) {
    const message = `This agent cannot transfer to "${transferToAgent}". ${suggest(transferToAgent, targets)}`;
    throw new StepwellError("invalid", "AGENT_NOT_FOUND", message);
  }
  const route = [
    ...own,
    ...(escalate ? [ROUTES.escalate] : []),
    ...(transferToAgent ? [ROUTES.to(transferToAgent)] : []),
  ];
  return placed && route.length ? { route } : undefined;
}

/** A task never writes to the session. It leaves a draft in the log, so that only its one settled attempt counts. */
export const draftNotice = (draft: EventDraft, data?: JsonObject): Notice => ({
  type: "session.draft",
  data,
  values: { draft: checkDraft(draft) as JsonObject },
});

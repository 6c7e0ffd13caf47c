import type { Extras } from "../../../core/record/inputs.ts";
import type { Owner } from "../../../core/record/run.ts";
import { suggest } from "../../../core/schema/parse.ts";
import type { CodePart } from "../../../core/sessions/agent-schema.ts";
import { type Placed, transferTargets } from "../../../core/sessions/agent-tree.ts";
import type { EventActions } from "../../../core/sessions/event-schema.ts";
import type { Turn } from "../../../core/sessions/turn.ts";
import { agentAt, turnOf } from "../../../core/sessions/turn.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import type { Json } from "../../../core/values/json.ts";
import type { Tool } from "../../host/tool.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { builtInTools } from "../agents/built-in-tools.ts";
import { findFunction, findPlugins } from "../agents/check-agent.ts";
import { ROUTES } from "../agents/compile.ts";
import { Context } from "../agents/context.ts";
import { blaming, type Plugin } from "../agents/plugin.ts";
import type { IsEnough } from "../store/history.ts";
import { storeOf } from "../store/keys.ts";
import { invocationOf, sessionSeenBy } from "./invocation.ts";

/** The agent or node that a task works for, with all that is needed to run its code. */
export interface ActiveAgent {
  turn: Turn;
  placed: Placed | undefined;
  plugins: Plugin[];
  context: Context;
  /** Runs a part of the agent that is code, if it has that part. */
  own<T>(part: CodePart, ...args: unknown[]): Promise<T | undefined>;
}

export async function activeAgentOf(
  assignment: Omit<Assignment, "task"> & { task: { owner: Owner } },
  isEnough?: IsEnough,
): Promise<ActiveAgent> {
  const { engine, run, plan, task } = assignment;
  const turn = turnOf(plan);
  const placed = agentAt(plan, task.owner.step);
  const invocation = await invocationOf(assignment, await sessionSeenBy(assignment, isEnough), placed);
  return {
    turn,
    placed,
    plugins: findPlugins(engine.host, turn.plugins),
    context: new Context(storeOf(engine, run.tenant), invocation, turn.home),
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
  { placed }: ActiveAgent,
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

/** The agent's tools that are not in its step's list: its toolsets' and the built-in ones. */
export async function extraToolsOf({ placed, context, own }: ActiveAgent, exported?: Tool[]): Promise<Tool[]> {
  return [...((await own<Tool[]>("toolsets", context)) ?? []), ...builtInTools(placed, exported)];
}

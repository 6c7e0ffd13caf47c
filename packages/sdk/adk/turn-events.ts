import { setTimeout } from "node:timers/promises";
import type { AgentSpec } from "../../core/sessions/agent-schema.ts";
import { branchOf, placeAll } from "../../core/sessions/agent-tree.ts";
import type { Event } from "../../core/sessions/event-schema.ts";
import { parseCursor } from "../../core/values/cursor.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { RunEvent, RunView } from "../../engine/runs/views/shapes.ts";
import { createEvent } from "../../engine/sessions/store/drafts.ts";
import { route } from "../engines/api.ts";
import type { ApiEngine } from "../engines/api-engine.ts";
import { eventCursor } from "../engines/execution.ts";

export type StartedTurn = RunView & { after: string };

export interface Following {
  agent?: AgentSpec;
  partials: boolean;
  abortSignal?: AbortSignal;
}

async function fieldOf<T>({ api }: ApiEngine, { runId, attempt, sequence, data }: RunEvent, name: string): Promise<T> {
  return (
    (data[name] as T | undefined) ??
    api.request("GET", route`/v1/runs/${runId}/events/${`${attempt}:${sequence}`}/${name}`)
  );
}

/** How long a server may be away, as for a restart, before a turn's reader gives up. */
const PATIENCE_MS = 15_000;

async function* throughRestarts(engine: ApiEngine, turn: StartedTurn, signal: AbortSignal): AsyncGenerator<RunEvent> {
  let after = parseCursor(turn.after);
  let lastLoss = 0;
  for (let giveUpAt = 0; ; await setTimeout(250, undefined, { signal })) {
    try {
      for await (const event of engine.events(turn, { after, signal })) {
        [after, lastLoss] = [eventCursor(event), 0];
        yield event;
      }
      return;
    } catch (error) {
      if (!(error instanceof StepwellError && error.code === "SERVER_UNREACHABLE")) throw error;
      if (Date.now() - lastLoss > PATIENCE_MS) giveUpAt = Date.now() + PATIENCE_MS;
      lastLoss = Date.now();
      if (lastLoss < giveUpAt) continue;
      const message = `${error.message} The turn goes on as ${turn.runId}, so do not send its message again.`;
      throw new StepwellError(error.kind, error.code, message, { runId: turn.runId });
    }
  }
}

/** A turn's events as ADK gives them. An abort cancels the run, and the events that say so are still yielded. */
export async function* turnEvents(engine: ApiEngine, turn: StartedTurn, following: Following): AsyncGenerator<Event> {
  const { agent, partials, abortSignal } = following;
  const placed = agent ? placeAll(agent) : [];
  const failure = new AbortController();
  const cancel = (): void => void engine.cancel(turn).catch((error: unknown) => failure.abort(error));
  if (abortSignal?.aborted) cancel();
  abortSignal?.addEventListener("abort", cancel);
  try {
    for await (const event of throughRestarts(engine, turn, failure.signal)) {
      if (event.type === "session.event") yield await fieldOf<Event>(engine, event, "event");
      if (!partials || !/^model\.(text|reasoning)\.delta$/.test(event.type)) continue;
      const speaker = placed.find((one) => one.agent.name === event.stepId);
      const text = await fieldOf<string>(engine, event, "delta");
      yield createEvent({
        id: event.id,
        invocationId: turn.runId,
        author: speaker?.agent.name ?? turn.agent ?? "agent",
        branch: speaker && branchOf(speaker),
        timestamp: Date.parse(event.timestamp),
        content: { role: "model", parts: [event.type === "model.text.delta" ? { text } : { text, thought: true }] },
        partial: true,
      });
    }
  } finally {
    abortSignal?.removeEventListener("abort", cancel);
  }
}

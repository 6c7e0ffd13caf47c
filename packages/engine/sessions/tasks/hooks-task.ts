import type { Outcome, TurnStart } from "../../../core/record/inputs.ts";
import type { TurnState } from "../../../core/record/turn.ts";
import type { Event } from "../../../core/sessions/event-schema.ts";
import { withTempOf } from "../../../core/sessions/events.ts";
import { readTurn } from "../../../core/turns/values.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { checkDraft, createEvent } from "../store/drafts.ts";
import { HookCalls } from "./hook-calls.ts";
import { startTurn } from "./start-hooks.ts";

/** An event that a plugin threw on is left out, since the plugin may be there to hide something in it. */
async function screen(calls: HookCalls, event: Event): Promise<Event | undefined> {
  const { id, invocationId, timestamp, author, errorCode } = event;
  const screened = await calls.guard(async () => {
    const copy = structuredClone(event);
    const answer = (await calls.ask("onEventCallback", { event: copy }, author)) ?? copy;
    return withTempOf(
      event,
      createEvent({ author, ...checkDraft(answer), id, invocationId, timestamp, partial: undefined }),
    );
  });
  return screened ?? (errorCode ? event : undefined);
}

/** The chore that begins a turn, or else takes its outbox through the plugins. */
export async function callHooks(assignment: Assignment<"hooks">): Promise<Outcome> {
  const { run, log } = assignment;
  const turn = run.turn as TurnState;
  const calls = new HookCalls(assignment);
  const outbox = await log.read((values) => readTurn(values, turn, "outbox"));
  const start: TurnStart = {};
  if (!outbox.length) await calls.guard(() => startTurn(calls, start));
  // One that the session has already is not this chore's to pass on.
  const end = outbox.findIndex((outgoing) => "stored" in outgoing);
  const taken = end < 0 ? outbox : outbox.slice(0, end);
  for (const { event, needsHook } of taken) {
    const passed = event && (needsHook ? await screen(calls, event) : event);
    if (passed) calls.events.push(passed);
    if (!event) await calls.guard(() => calls.ask("afterRunCallback", {}));
  }
  return { type: "hooked", taken: taken.length, events: calls.events, start, error: calls.error, stack: calls.stack };
}

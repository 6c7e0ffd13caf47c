import type { Owner } from "../../../core/record/run.ts";
import { nodeAt } from "../../../core/schema/program.ts";
import type { Failure } from "../../../core/values/errors.ts";
import type { Slot } from "../../../core/values/slots.ts";
import { responseOf } from "../../host/tool.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { eventsAfter, type PlacedEvent } from "../../runs/views/events.ts";
import { isNode } from "../agents/compile.ts";
import { REQUEST_CONFIRMATION } from "../agents/recall.ts";
import {
  createEvent,
  type Event,
  type EventDraft,
  getFunctionCalls,
  hasActions,
  mergeActions,
} from "../store/event.ts";
import { eventId, type Memo, type Round } from "../turns/memo.ts";
import { requestId } from "../turns/questions.ts";
import { agentAt, signatureOf } from "../turns/scene.ts";

const INTERRUPTED = "The turn stopped before this call had a result. If the tool had begun, it may have acted.";

/** Turns a stretch of a run's log into the session's events. The same stretch always gives the same ids. */
export class Projection {
  readonly events: Event[] = [];
  readonly #assignment: Assignment<"session">;
  readonly #memo: Memo;

  /** `memo` is brought up to date in place. */
  constructor(assignment: Assignment<"session">, memo: Memo) {
    this.#assignment = assignment;
    this.#memo = memo;
  }

  async readLog(): Promise<void> {
    const { engine, run, plan } = this.#assignment;
    for await (const event of eventsAfter(engine, run, this.#memo.sent)) {
      const { type, owner } = event;
      if (type === "approval.resolved") await this.#decision(event);
      else if (owner && type === "session.draft") await this.#draft(event, owner);
      else if (owner && type === "model.tool.completed") await this.#result(event, owner);
      else if (owner && type === "step.completed") await this.#join(event, owner);
      else if (owner && type === "step.failed") this.#memo.failedAgent ??= nodeAt(plan.program, owner.step).step.name;
    }
    this.#memo.sent = run.cursor;
  }

  /** Gives out the results that have come. If the turn has ended, calls that have none get a stand-in. */
  async closeRounds(ended: boolean): Promise<void> {
    const { run } = this.#assignment;
    for (const [frame, round] of Object.entries(this.#memo.rounds)) {
      const error = { code: "TOOL_INTERRUPTED", message: INTERRUPTED, retryable: false };
      if (ended) round.results.push(...round.waiting.splice(0).map((call) => ({ ...call, error })));
      const id = ended ? ["ended", run.cursor.attempt] : ["paused", ...(round.latest ?? [])];
      await this.#respond(Number(frame), round, id, run.updatedAt);
    }
  }

  #load<T>(slot: Slot | undefined): Promise<T | undefined> {
    return this.#assignment.log.read((values) => slot && (values.get(slot) as T));
  }

  #add({ step, frame }: Owner, names: (string | number)[], timestamp: number, draft: EventDraft): void {
    const { run, plan } = this.#assignment;
    const placed = agentAt(plan, step);
    const path = placed && isNode(placed) ? placed.path.map(({ name }) => name).join(".") : undefined;
    const id = eventId(run, frame, ...names);
    const signed = { ...signatureOf(plan, placed), ...(path && { nodeInfo: { path } }) };
    this.events.push(createEvent({ ...draft, ...signed, id, invocationId: run.runId, timestamp }));
  }

  async #draft({ data, slots, attempt, sequence, at }: PlacedEvent, owner: Owner): Promise<void> {
    const { rounds } = this.#memo;
    const draft = (await this.#load<EventDraft>(slots?.draft)) ?? {};
    if (data?.modelCall) this.#memo.modelCalls += 1;
    if (data?.toolCallId) {
      const round = this.#round(owner);
      round.actions = mergeActions(round.actions, draft.actions);
      round.latest = [attempt, sequence];
      return;
    }
    if (Object.keys(draft).length) this.#add(owner, [attempt, sequence], at, draft);
    const waiting = getFunctionCalls(draft).map(({ id = "", name = "" }) => ({ id, name }));
    if (waiting.length && data) rounds[owner.frame] = { step: owner.step, waiting, results: [] };
  }

  /** A tool node's call has no reply before it, and a resumed turn's round has been closed once. */
  #round({ step, frame }: Owner): Round {
    const round = this.#memo.rounds[frame] ?? { step, waiting: [], results: [] };
    this.#memo.rounds[frame] = round;
    return round;
  }

  async #result({ data = {}, slots, attempt, sequence, at }: PlacedEvent, owner: Owner): Promise<void> {
    const round = this.#round(owner);
    const [id, name] = [String(data.toolCallId), String(data.toolName)];
    round.results.push({ id, name, output: slots?.output, error: data.error as Failure | undefined });
    round.latest = [attempt, sequence];
    round.waiting = round.waiting.filter((call) => call.id !== id);
    round.ran ||= !data.rejected || data.errorCode === "APPROVAL_REJECTED";
    if (round.waiting.length) return;
    this.#memo.futileRounds = round.ran ? 0 : this.#memo.futileRounds + 1;
    await this.#respond(owner.frame, round, [attempt, sequence], at);
  }

  async #respond(frame: number, round: Round, names: (string | number)[], timestamp: number): Promise<void> {
    const { step, results, actions } = round;
    const parts = await Promise.all(
      results.map(async ({ id, name, output, error }) => ({
        functionResponse: {
          id,
          name,
          response: responseOf({ callId: id, name, output: await this.#load(output), error }),
        },
      })),
    );
    const isToolNode = nodeAt(this.#assignment.plan.program, step).step.type === "tool";
    const output = isToolNode && !results[0]?.error ? parts[0]?.functionResponse.response : undefined;
    const content = parts.length ? { role: "user", parts } : undefined;
    if (content || (actions && hasActions(actions)))
      this.#add({ step, frame }, names, timestamp, { content, actions, output });
    if (round.waiting.length) this.#memo.rounds[frame] = { ...round, results: [], actions: undefined };
    else delete this.#memo.rounds[frame];
  }

  async #join({ slots, attempt, sequence, at }: PlacedEvent, owner: Owner): Promise<void> {
    const { step } = nodeAt(this.#assignment.plan.program, owner.step);
    if (step.type !== "sequence" || step.steps.length) return;
    this.#add(owner, [attempt, sequence], at, { output: await this.#load(slots?.output) });
  }

  /** However an approval was decided, the history shows it as the user's answer. A credential is never part of one. */
  async #decision({ data = {}, slots, at }: PlacedEvent): Promise<void> {
    const { run } = this.#assignment;
    const approvalId = String(data.approvalId);
    const name = this.#memo.asked[approvalId];
    if (!name) return;
    const given = name === REQUEST_CONFIRMATION ? await this.#load<{ payload?: unknown }>(slots?.response) : undefined;
    const functionResponse = {
      id: requestId(run, approvalId),
      name,
      response: { confirmed: data.approved, payload: given?.payload },
    };
    const content = { role: "user", parts: [{ functionResponse }] };
    this.events.push(
      createEvent({
        id: eventId(run, "answer", approvalId),
        invocationId: run.runId,
        author: "user",
        timestamp: at,
        content,
      }),
    );
    delete this.#memo.asked[approvalId];
  }
}

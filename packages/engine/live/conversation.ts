import { parseDocument } from "../../core/schema/parse.ts";
import type { Content, EventDraft } from "../../core/sessions/event-schema.ts";
import { getFunctionResponses } from "../../core/sessions/events.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { byteLength, isObject } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
import { admit } from "../admission/rate-limit.ts";
import { loadAccount, requireMonthsRoom } from "../billing/terms.ts";
import type { Engine } from "../host/engine.ts";
import { randomId } from "../host/ids.ts";
import { send } from "../runs/apply.ts";
import { checkAgent, findPlugins } from "../sessions/agents/check-agent.ts";
import { createEvent } from "../sessions/store/drafts.ts";
import { storeOf } from "../sessions/store/keys.ts";
import { submitTurn } from "../sessions/turns/submit-turn.ts";
import { requireCredit } from "../submit/submit.ts";
import type { Caller } from "../tenants/auth.ts";
import type { Holder } from "./answer.ts";
import { SessionFollower, takeSession } from "./follower.ts";
import type { Link } from "./socket/link.ts";
import { checkSetupSize, type LiveRequest, liveRequest, type ServerMessage, type Setup } from "./socket/protocol.ts";
import { targetFor } from "./target.ts";
import { Voice } from "./voice.ts";

/** A conversation in which nothing is said or answered for this long is ended. */
const IDLE_MS = 10 * 60_000;

/** What one request can get wrong. Any other error ends the connection. */
const SURVIVABLE = new Set(["invalid", "conflict", "too_large", "rate_limited"]);

/**
 * A live conversation, whatever the transport. It keeps nothing that matters: each thing that the user says becomes a
 * turn in the session, and the client is sent what the session stores, with the audio and partial text in between.
 */
export class Conversation {
  readonly #engine: Engine;
  readonly #caller: Caller;
  readonly #setup: Setup;
  readonly #link: Link<ServerMessage>;
  readonly #holder: Holder;
  #follower!: SessionFollower;
  #signature: EventDraft;
  #wish: "stay" | "finish" | "leave" = "stay";
  #failure: unknown;
  #activeAt: number;
  /** Messages become turns one at a time, in the order in which they came. */
  #submitting: Promise<unknown> = Promise.resolve();
  #unsubmitted = 0;

  constructor(engine: Engine, caller: Caller, setup: Setup, link: Link<ServerMessage>) {
    const { host, clock } = engine;
    const { agent, runConfig = {} } = setup;
    checkSetupSize(setup);
    findPlugins(host, setup.plugins);
    checkAgent(host, agent);
    this.#engine = engine;
    this.#caller = caller;
    this.#setup = setup;
    this.#link = link;
    this.#signature = { author: agent.name };
    this.#activeAt = clock.now();
    const isText = runConfig.responseModalities?.[0] === "TEXT";
    this.#holder = {
      id: randomId(),
      voice: new Voice(clock, targetFor(host, agent), runConfig, {
        show: (draft) => this.#show(draft),
        heard: (text) => void this.#guard(() => this.#submit({ parts: [{ text }] }, { spoken: true })),
      }),
      signing: (signature) => {
        this.#signature = signature;
      },
      showText: (text) =>
        this.#show(
          isText
            ? { content: { role: "model", parts: [{ text }] } }
            : { outputTranscription: { text, finished: false } },
        ),
    };
  }

  /** Nothing would be lost if another holder took over now. */
  get isQuiet(): boolean {
    return this.#holder.voice.isQuiet && !this.#unsubmitted;
  }

  /** If the requests end with no `close` among them, gives the setup with which another holder can go on. */
  async hold(requests: AsyncIterable<unknown>): Promise<Setup | undefined> {
    const engine = this.#engine;
    const { tenant } = this.#caller;
    const { voice, id } = this.#holder;
    const { balance, terms } = await loadAccount(engine.table, tenant);
    requireCredit(engine.host, tenant, balance);
    await requireMonthsRoom(engine.table, tenant, terms, engine.clock.now());
    const place = await takeSession(storeOf(engine, tenant), this.#setup, id);
    this.#follower = new SessionFollower(engine, tenant, this.#holder, place, (message) => this.#link.send(message));
    try {
      await voice.connect();
      this.#follower.offerHandle();
      void this.#listen(requests);
      await this.#follower.follow(() => this.#wished());
      await this.#submitting;
    } finally {
      await voice.close();
    }
    if (this.#failure) throw this.#failure;
    return this.#wish === "finish" ? undefined : { ...this.#setup, handle: this.#follower.handle };
  }

  #wished(): "stay" | "finish" | "leave" {
    const now = this.#engine.clock.now();
    if (this.#follower.awaited.size) this.#activeAt = now;
    if (now - this.#activeAt > IDLE_MS) {
      const message = "Nothing was said for ten minutes. Connect again with the last handle.";
      this.fail(new StepwellError("conflict", "LIVE_IDLE", message));
    }
    const isHearing = this.#holder.voice.isTranscribing || this.#unsubmitted > 0;
    return this.#wish === "finish" && isHearing ? "stay" : this.#wish;
  }

  async #listen(requests: AsyncIterable<unknown>): Promise<void> {
    try {
      for await (const message of requests) {
        if (this.#wish === "leave") return;
        await this.#guard(() => this.#obey(message));
        if (!this.#failure && isObject(message) && typeof message.id === "string")
          this.#link.send({ taken: message.id });
      }
    } catch (error) {
      this.fail(error);
    }
    this.#wish = "leave";
    this.#follower.nudge();
  }

  async #obey(message: unknown): Promise<void> {
    if (byteLength(message) > LIMITS.requestBytes)
      throw new StepwellError("too_large", "REQUEST_TOO_LARGE", "The request is over 4 MB. Send less at a time.");
    const request = parseDocument(liveRequest, message, "REQUEST_INVALID");
    const { voice } = this.#holder;
    if (request.activityStart) await voice.mark("start");
    if (request.blob) await voice.take(request.blob);
    if (request.activityEnd) await voice.mark("end");
    if (request.content) await this.#type(request.content, request);
    if (request.cancel) await this.#cancel();
    if (request.close) {
      if (!request.cancel) await voice.endInput();
      this.#wish = "finish";
      this.#follower.nudge();
    }
  }

  /** Media goes to the provider alone, and the rest of the message becomes a turn. */
  async #type({ role, parts = [] }: Content, { id }: LiveRequest): Promise<void> {
    const { voice } = this.#holder;
    if (parts.some(({ fileData }) => fileData))
      throw new StepwellError(
        "invalid",
        "LIVE_MEDIA_UNSUPPORTED",
        "Live mode does not take fileData. Send inlineData.",
      );
    for (const { inlineData } of parts) if (inlineData) await voice.take(inlineData);
    const rest = parts.map(({ inlineData: _, ...part }) => part).filter((part) => Object.keys(part).length);
    if (parts.length && !rest.length) return;
    const content = { role, parts: rest };
    if (content.parts.some(({ text }) => text?.trim()) && !getFunctionResponses({ content }).length) voice.interrupt();
    await this.#submit(content, {}, id);
  }

  #submit(newMessage: Content, live: { spoken?: boolean }, idempotencyKey?: string): Promise<void> {
    const { appName, userId, sessionId, agent, plugins, runConfig: config = {} } = this.#setup;
    const { maxLlmCalls, budget, timeoutMs, policy, callback } = config;
    const request = { agent, plugins, newMessage, runConfig: { maxLlmCalls, budget, timeoutMs, policy, callback } };
    const submission = { ...this.#caller, key: { appName, userId, sessionId }, request, idempotencyKey, live };
    this.#unsubmitted += 1;
    const submitted = this.#submitting.then(async () => {
      await admit(this.#engine, this.#caller.tenant, "submissions");
      this.#follower.expect((await submitTurn(this.#engine, submission)).run.runId);
    });
    this.#submitting = submitted.catch(() => {}).then(() => (this.#unsubmitted -= 1));
    return submitted;
  }

  async #cancel(): Promise<void> {
    await this.#submitting;
    const { tenant } = this.#caller;
    for (const runId of await this.#follower.turns()) await send(this.#engine, { tenant, runId }, { type: "cancel" });
  }

  async #guard(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (!(error instanceof StepwellError && SURVIVABLE.has(error.kind))) return this.fail(error);
      this.#show({ errorCode: error.code, errorMessage: error.message });
    }
  }

  fail(error: unknown): void {
    this.#failure ??= error;
    this.#wish = "leave";
    this.#follower.nudge();
  }

  #show(draft: EventDraft): void {
    this.#activeAt = this.#engine.clock.now();
    this.#follower.pass(createEvent({ ...this.#signature, ...draft, partial: true, timestamp: this.#activeAt }));
  }
}

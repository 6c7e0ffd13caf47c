import type { RealtimeServerEvent } from "openai/resources/realtime/realtime";
import { say } from "../../core/schema/messages.ts";
import type { EventDraft } from "../../core/sessions/event-schema.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { ModelReply, ModelRequest } from "../host/model.ts";
import type { Clock } from "../host/ports.ts";
import { Realtime } from "../models/realtime/realtime.ts";
import { HARMLESS, respond } from "../models/realtime/respond.ts";
import { sessionFor } from "../models/realtime/target.ts";
import type { Target } from "../models/wire/endpoint.ts";
import { classify, HostError } from "../models/wire/failures.ts";
import type { LiveBlob, LiveConfig } from "./socket/protocol.ts";

const AUDIO = "audio/pcm;rate=24000";
const AUDIO_BYTES_PER_MS = 48;
const MAX_TRIES = 4;

export interface Listener {
  /** Something for the client alone, which is not stored. */
  show(draft: EventDraft): void;
  /** The user has said this, and it is to be answered. */
  heard(transcript: string): void;
}

/** A conversation's side toward the provider: it connects again when it has to, and knows who is speaking. */
export class Voice {
  readonly #clock: Clock;
  readonly #target: Target;
  readonly #config: LiveConfig;
  readonly #listener: Listener;
  #realtime: Realtime | undefined;
  #opening: Promise<Realtime> | undefined;
  #isSpeaking = false;
  /** Utterances that have ended, and whose transcripts have not come. */
  #untranscribed = 0;
  #response: "none" | "running" | "cancelled" = "none";
  /** Audio is made faster than it is played, so the user may be hearing an answer that is long complete. */
  #playing: { item: string; since: number; lengthMs: number } | undefined;

  constructor(clock: Clock, target: Target, config: LiveConfig, listener: Listener) {
    this.#clock = clock;
    this.#target = target;
    this.#config = config;
    this.#listener = listener;
  }

  get isTranscribing(): boolean {
    return this.#untranscribed > 0;
  }

  get isQuiet(): boolean {
    return !this.#isSpeaking && !this.isTranscribing && this.#response === "none";
  }

  get #isManual(): boolean {
    return this.#config.realtimeInputConfig?.automaticActivityDetection?.disabled === true;
  }

  /** Tries a few times, and then throws an error that ends the conversation. */
  async connect(): Promise<Realtime> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#connection();
      } catch (thrown) {
        const { code, message, retryable } = classify(thrown, this.#target).error;
        if (!retryable || tries === MAX_TRIES) throw new StepwellError("internal", code, message);
        await this.#clock.sleep(100 * 3 ** tries);
      }
    }
  }

  async respond(request: ModelRequest): Promise<ModelReply> {
    const realtime = await this.#connection();
    this.#response = "running";
    try {
      const reply = respond(realtime, request);
      if (this.#isSpeaking) this.interrupt();
      return await reply;
    } catch (error) {
      // The client drops what it has of this answer, since the next attempt begins again.
      this.interrupt();
      throw error;
    } finally {
      this.#response = "none";
    }
  }

  async take({ mimeType, data }: LiveBlob): Promise<void> {
    if (/^audio\/pcm(; ?rate=24000)?$/.test(mimeType))
      return (await this.connect()).send({ type: "input_audio_buffer.append", event_id: HARMLESS, audio: data });
    if (!/^image\/(png|jpeg)$/.test(mimeType)) {
      const message = `Live mode does not take "${mimeType}". Send ${AUDIO} (16-bit, mono), image/png or image/jpeg.`;
      throw new StepwellError("invalid", "LIVE_MEDIA_UNSUPPORTED", message);
    }
    const content = [{ type: "input_image" as const, image_url: `data:${mimeType};base64,${data}` }];
    const item = { type: "message" as const, role: "user" as const, content };
    await (await this.connect()).send({ type: "conversation.item.create", event_id: HARMLESS, item });
  }

  /** The client's own word that the user has begun or ceased to speak. */
  async mark(activity: "start" | "end"): Promise<void> {
    if (!this.#isManual) {
      const message =
        "The provider is detecting speech. To mark it yourself, set realtimeInputConfig.automaticActivityDetection.disabled.";
      throw new StepwellError("invalid", "LIVE_ACTIVITY_UNEXPECTED", message);
    }
    const realtime = await this.connect();
    if (activity === "end") return this.#commit(realtime);
    this.#isSpeaking = true;
    this.interrupt();
  }

  /** No more audio will come, so speech that has begun has ended. */
  async endInput(): Promise<void> {
    const realtime = this.#realtime;
    await realtime?.catchUp();
    if (realtime?.isOpen && this.#isSpeaking) await this.#commit(realtime);
  }

  /** Stops the answer that is being made or played, and cuts the provider's copy to what the user can have heard. */
  interrupt(): void {
    const playing = this.#playing;
    const playedMs = playing ? this.#clock.now() - playing.since : 0;
    const isPlaying = playing && playedMs < playing.lengthMs;
    this.#playing = undefined;
    if (this.#response === "running" || isPlaying) this.#listener.show({ interrupted: true });
    if (this.#response === "running") {
      this.#response = "cancelled";
      void this.#realtime?.send({ type: "response.cancel", event_id: HARMLESS });
    }
    if (!isPlaying) return;
    const cut = { item_id: playing.item, content_index: 0, audio_end_ms: playedMs };
    void this.#realtime?.send({ type: "conversation.item.truncate", event_id: HARMLESS, ...cut });
  }

  async close(): Promise<void> {
    await this.#opening?.catch(() => {});
    await this.#realtime?.removeAllListeners("close").close();
  }

  #connection(): Promise<Realtime> {
    if (this.#realtime?.isOpen) return Promise.resolve(this.#realtime);
    this.#opening ??= Realtime.open(this.#target, sessionFor(this.#config))
      .then((realtime) => {
        this.#realtime = realtime;
        return realtime.on("event", (event) => this.#hear(realtime, event)).on("close", () => this.#lost());
      })
      .finally(() => {
        this.#opening = undefined;
      });
    return this.#opening;
  }

  #commit(realtime: Realtime): Promise<void> {
    this.#isSpeaking = false;
    this.#untranscribed += 1;
    return realtime.send({ type: "input_audio_buffer.commit", event_id: HARMLESS });
  }

  #lost(): void {
    if (this.#isSpeaking || this.isTranscribing) {
      const errorMessage = "The provider's connection dropped before this speech was transcribed. Say it again.";
      this.#listener.show({ errorCode: "LIVE_SPEECH_LOST", errorMessage });
    }
    this.#isSpeaking = false;
    this.#untranscribed = 0;
  }

  #hear(realtime: Realtime, event: RealtimeServerEvent): void {
    switch (event.type) {
      case "response.output_audio.delta":
        this.#play(event.item_id, event.delta);
        break;
      case "input_audio_buffer.speech_started":
        this.#isSpeaking = true;
        this.interrupt();
        break;
      case "input_audio_buffer.speech_stopped":
        this.#isSpeaking = false;
        this.#untranscribed += 1;
        break;
      case "conversation.item.input_audio_transcription.delta":
        this.#listener.show({ author: "user", inputTranscription: { text: event.delta, finished: false } });
        break;
      case "conversation.item.input_audio_transcription.completed":
        this.#transcribed(realtime, event.item_id, event.transcript.trim());
        break;
      case "conversation.item.input_audio_transcription.failed":
        this.#report(event.error);
        this.#transcribed(realtime, event.item_id, "");
        break;
      case "error":
        if (event.error.code === "input_audio_buffer_commit_empty")
          this.#untranscribed = Math.max(0, this.#untranscribed - 1);
        if (event.error.event_id === HARMLESS && event.error.code !== "response_cancel_not_active")
          this.#report(event.error);
    }
  }

  #play(item: string, data: string): void {
    if (this.#response !== "running") return;
    if (this.#playing?.item !== item) this.#playing = { item, since: this.#clock.now(), lengthMs: 0 };
    this.#playing.lengthMs += Buffer.byteLength(data, "base64") / AUDIO_BYTES_PER_MS;
    this.#listener.show({ content: { role: "model", parts: [{ inlineData: { mimeType: AUDIO, data } }] } });
  }

  #transcribed(realtime: Realtime, item: string, transcript: string): void {
    realtime.mirror.note(item, say("user", transcript));
    if (transcript) this.#listener.heard(transcript);
    this.#untranscribed = Math.max(0, this.#untranscribed - 1);
  }

  #report(error: object): void {
    const { code, message } = classify(new HostError(error), this.#target).error;
    this.#listener.show({ errorCode: code, errorMessage: message });
  }
}

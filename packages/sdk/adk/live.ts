import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import type { Event } from "../../core/sessions/event-schema.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Link } from "../../engine/live/socket/link.ts";
import type { LiveConfig, ServerMessage } from "../../engine/live/socket/protocol.ts";
import type { TurnRequest } from "../../engine/sessions/turns/turn-request.ts";
import type { Api } from "../engines/api.ts";
import { refuseOthers } from "../engines/options.ts";
import { portable } from "../engines/portable.ts";
import { type LiveRequest, LiveRequestQueue } from "./live-queue.ts";

export type LiveRunConfig = LiveConfig;

export interface RunLiveRequest {
  userId: string;
  sessionId: string;
  liveRequestQueue: LiveRequestQueue;
  runConfig?: LiveRunConfig;
  /** Cancels the turns in progress, and ends the conversation. */
  abortSignal?: AbortSignal;
  /** From an earlier event's `liveSessionResumptionUpdate`. The events stored since then come first. */
  liveSessionResumptionHandle?: string;
}

export const Modality = { AUDIO: "AUDIO", TEXT: "TEXT" } as const;

const OPTIONS = ["userId", "sessionId", "liveRequestQueue", "runConfig", "abortSignal", "liveSessionResumptionHandle"];
const MAX_RECONNECTS = 5;

/** A connection that has lasted this long counts as a success, whatever ends it. */
const STEADY_MS = 10_000;

/** What outlasts a connection. Typed messages are kept until the server has them, and audio is not kept. */
type Thread = { handle?: string; untaken: Map<string, LiveRequest> };

async function forward(link: Link, queue: LiveRequestQueue, { untaken }: Thread, signal: AbortSignal): Promise<void> {
  for (const [id, request] of untaken) link.send({ ...request, id });
  for (let isClosed = false; !isClosed; ) {
    const request = await queue.get(signal);
    const id = request.content && randomUUID();
    if (id) untaken.set(id, request);
    link.send({ ...request, id });
    isClosed = request.close === true;
  }
}

/** The events of one connection. It returns only when the conversation is over. */
async function* connect(api: Api, setup: object, request: RunLiveRequest, thread: Thread): AsyncGenerator<Event> {
  const { liveRequestQueue, abortSignal } = request;
  const link = await (api.link?.() ?? (await import("../engines/live-socket.ts")).dial(...(await api.socket())));
  const ended = new AbortController();
  let unsendable: unknown;
  const cancel = (): void => {
    ended.abort();
    link.send({ cancel: true, close: true });
  };
  try {
    link.send({ setup: { ...setup, handle: thread.handle } });
    abortSignal?.addEventListener("abort", cancel);
    if (abortSignal?.aborted) cancel();
    else
      forward(link, liveRequestQueue, thread, ended.signal).catch((error: unknown) => {
        if (ended.signal.aborted) return;
        unsendable = error;
        link.close();
      });
    for await (const message of link.incoming as AsyncIterable<ServerMessage>) {
      if ("closed" in message) return;
      if ("error" in message) throw new StepwellError(message.error.kind, message.error.code, message.error.message);
      if ("taken" in message) thread.untaken.delete(message.taken);
      if (!("event" in message)) continue;
      thread.handle = message.handle;
      yield message.event;
    }
    const message = "The live connection keeps dropping. Call runLive again with the last resumption handle.";
    throw unsendable ?? new StepwellError("unavailable", "LIVE_CONNECTION_LOST", message);
  } finally {
    abortSignal?.removeEventListener("abort", cancel);
    ended.abort();
    link.close();
  }
}

export async function* runLive(
  api: Api,
  { appName, agent, plugins }: { appName: string } & Pick<TurnRequest, "agent" | "plugins">,
  request: RunLiveRequest,
): AsyncGenerator<Event> {
  refuseOthers("runLive", request, OPTIONS);
  const { userId, sessionId, runConfig, abortSignal, liveSessionResumptionHandle: handle } = request;
  if (!(request.liveRequestQueue instanceof LiveRequestQueue))
    throw new StepwellError("invalid", "REQUEST_INVALID", "Give runLive a liveRequestQueue: new LiveRequestQueue().");
  if (!agent || "ref" in agent)
    throw new StepwellError("invalid", "LIVE_UNSUPPORTED", "Live mode does not support a manifest. Use an LlmAgent.");
  abortSignal?.throwIfAborted();
  const setup = portable({ appName, userId, sessionId, agent, plugins, runConfig });
  const thread: Thread = { handle, untaken: new Map() };
  for (let drops = 0; ; drops++) {
    const [began, from] = [Date.now(), thread.handle];
    try {
      return yield* connect(api, setup, request, thread);
    } catch (error) {
      if (thread.handle !== from || Date.now() - began > STEADY_MS) drops = 0;
      const canResume = error instanceof StepwellError && error.retryable && thread.handle !== undefined;
      if (!canResume || drops >= MAX_RECONNECTS || abortSignal?.aborted) throw error;
      await setTimeout(drops && 250 * 2 ** drops);
    }
  }
}

import type { ContentBlock, Message, RawMessageStreamEvent, Usage } from "@anthropic-ai/sdk/resources/messages";
import { Anthropic, APIConnectionError, APIError } from "#anthropic";
import { byteLength } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import type { Delta } from "../../host/model.ts";
import type { Endpoint, Speak } from "../wire/endpoint.ts";
import { HostError, Unreachable, Unreadable } from "../wire/failures.ts";
import { usageOf } from "../wire/parts.ts";
import { parseReply, textIn } from "../wire/reading.ts";
import { replyCounter } from "../wire/reply-size.ts";
import type { ReplyBlock } from "../wire/turns.ts";
import { extend, replyOfBlocks } from "../wire/turns.ts";
import { messagesBody } from "./messages-request.ts";

const clients = new WeakMap<Endpoint, Anthropic>();

function connect({ baseURL, apiKey, headers }: Endpoint): Anthropic {
  const { origin, pathname, searchParams } = new URL(baseURL);
  return new Anthropic({
    // The SDK adds the version itself.
    baseURL: origin + pathname.replace(/(\/v1)?\/?$/, ""),
    defaultQuery: Object.fromEntries(searchParams),
    // With no key, the SDK would look for credentials of its own, and send them to whatever address this is.
    apiKey: apiKey ?? "none",
    authToken: null,
    defaultHeaders: { ...(!apiKey && { authorization: null }), ...headers },
    fetchOptions: { redirect: "manual" },
    // The run has the retries and the deadline.
    maxRetries: 0,
    timeout: LIMITS.taskTimeoutMs,
    logLevel: "off",
    openTelemetry: false,
  });
}

function blockOf(block: ContentBlock): ReplyBlock {
  if (block.type === "tool_use") return { call: { id: block.id, name: block.name, arguments: block.input } };
  if (block.type === "thinking") return { thinking: block.thinking, signature: block.signature };
  if (block.type === "redacted_thinking") return { redacted: block.data };
  return block.type === "text" ? { text: block.text } : {};
}

type Said = { blocks: ReplyBlock[]; stopReason: unknown; usage?: Partial<Usage> };

async function follow(events: AsyncIterable<RawMessageStreamEvent>, onDelta: (delta: Delta) => void): Promise<Said> {
  const said: Said = { blocks: [], stopReason: undefined };
  const byIndex = new Map<number, ReplyBlock>();
  const count = replyCounter();
  for await (const event of events) {
    if (event.type === "message_start") said.usage = event.message.usage;
    else if (event.type === "content_block_start") byIndex.set(event.index, blockOf(event.content_block));
    else if (event.type === "content_block_delta") {
      const { delta } = event;
      count(byteLength(delta));
      const piece = delta.type === "input_json_delta" ? { json: delta.partial_json } : (delta as ReplyBlock);
      extend(byIndex.get(event.index) ?? {}, piece, onDelta);
    } else if (event.type === "message_delta") {
      said.stopReason = event.delta.stop_reason;
      const counted = Object.entries(event.usage ?? {}).filter(([, value]) => value !== null);
      said.usage = { ...said.usage, ...Object.fromEntries(counted) };
    }
  }
  return { ...said, blocks: [...byIndex.values()] };
}

/** The SDK's own reading would round a long integer in a call's arguments. */
async function readWhole({ body }: Response): Promise<Said> {
  const text = body ? await textIn(body) : "";
  const message = parseReply(text) as Message | null;
  if (!Array.isArray(message?.content)) throw new Unreadable("it is not a Messages API answer", text);
  return { blocks: message.content.map(blockOf), stopReason: message.stop_reason, usage: message.usage };
}

function translate(error: unknown): unknown {
  if (error instanceof APIConnectionError) return new Unreachable(error);
  if (!(error instanceof APIError)) return error;
  return new HostError(error.error ?? error.message, error.status, (name) => error.headers?.get(name));
}

export const speakMessages: Speak = async (target, request) => {
  const { endpoint } = target;
  const { onDelta, signal } = request;
  const client = clients.get(endpoint) ?? connect(endpoint);
  clients.set(endpoint, client);
  const body = messagesBody(target, request) as unknown as Anthropic.MessageCreateParamsStreaming;
  const answer = client.messages.create(body, { signal });
  const reading = onDelta ? answer.then((events) => follow(events, onDelta)) : answer.asResponse().then(readWhole);
  const { blocks, stopReason, usage } = await reading.catch((error: unknown) => Promise.reject(translate(error)));
  const [cached, cacheWrite] = [usage?.cache_read_input_tokens ?? 0, usage?.cache_creation_input_tokens ?? 0];
  // This API counts cached tokens apart from the rest of the input.
  const input = (usage?.input_tokens ?? 0) + cached + cacheWrite;
  const reasoning = usage?.output_tokens_details?.thinking_tokens;
  return {
    ...replyOfBlocks(blocks, stopReason, endpoint.provider),
    ...usageOf({ input, output: usage?.output_tokens, total: 0, reasoning, cached, cacheWrite }),
  };
};

import {
  BedrockRuntimeClient,
  BedrockRuntimeServiceException,
  type ContentBlock,
  ConverseCommand,
  ConverseStreamCommand,
  type ConverseStreamOutput,
  type TokenUsage,
} from "@aws-sdk/client-bedrock-runtime";
import { NodeHttpHandler } from "@smithy/node-http-handler";
import { StepwellError } from "../../../core/values/errors.ts";
import { byteLength, isObject, parseAnswer } from "../../../core/values/json.ts";
import { quoteLongIntegers } from "../../../core/values/whole.ts";
import type { Delta, ModelRequest } from "../../host/model.ts";
import type { Endpoint, Speak, Target } from "../wire/endpoint.ts";
import { HostError, Unreachable, Unreadable } from "../wire/failures.ts";
import { usageOf } from "../wire/parts.ts";
import { textIn } from "../wire/reading.ts";
import { replyCounter } from "../wire/reply-size.ts";
import type { ReplyBlock } from "../wire/turns.ts";
import { extend, replyOfBlocks } from "../wire/turns.ts";
import { converseInput } from "./converse-request.ts";

/** The SDK's own reading would round a long integer in a call's arguments, so they are put in quotes first. */
class ExactHandler extends NodeHttpHandler {
  readonly #headers: Endpoint["headers"];
  readonly #query: Record<string, string>;

  constructor(headers: Endpoint["headers"], baseURL: string) {
    super({ connectionTimeout: 10_000, httpAgent: { maxSockets: Infinity }, httpsAgent: { maxSockets: Infinity } });
    this.#headers = headers;
    this.#query = Object.fromEntries(URL.parse(baseURL)?.searchParams ?? []);
  }

  override async handle(...given: Parameters<NodeHttpHandler["handle"]>): ReturnType<NodeHttpHandler["handle"]> {
    Object.assign(given[0].headers, this.#headers);
    Object.assign(given[0].query, this.#query);
    const { response } = await super.handle(...given).catch((error: unknown) => Promise.reject(new Unreachable(error)));
    if (response.headers["content-type"]?.includes("eventstream")) return { response };
    const text = await textIn(response.body);
    const { statusCode: status, headers } = response;
    const body = parseAnswer(text);
    if (status >= 300) throw new HostError(body ?? text, status, (name) => headers[name]);
    if (!isObject(body) || !body.output) throw new Unreadable("it is not a Converse answer", text);
    response.body = Buffer.from(quoteLongIntegers(text));
    return { response };
  }
}

const clients = new WeakMap<Endpoint, BedrockRuntimeClient>();

/** With no API key it signs with the SDK's usual credentials: the function's role, or those of this machine. */
const connect = ({ baseURL, region, apiKey, headers }: Endpoint): BedrockRuntimeClient =>
  new BedrockRuntimeClient({
    region,
    endpoint: baseURL || undefined,
    ...(apiKey && { token: { token: apiKey }, authSchemePreference: ["httpBearerAuth"] }),
    // The run has the retries.
    maxAttempts: 1,
    requestHandler: new ExactHandler(headers, baseURL),
  });

const base64 = (bytes: Uint8Array | undefined): string | undefined => bytes && Buffer.from(bytes).toString("base64");

const blockOf = ({ text, toolUse, reasoningContent }: ContentBlock): ReplyBlock => ({
  text,
  thinking: reasoningContent?.reasoningText?.text,
  signature: reasoningContent?.reasoningText?.signature,
  redacted: base64(reasoningContent?.redactedContent),
  call: toolUse && { id: toolUse.toolUseId, name: toolUse.name, arguments: toolUse.input },
});

type Said = { blocks: ReplyBlock[]; stopReason?: string; usage?: TokenUsage };

async function follow(
  events: AsyncIterable<ConverseStreamOutput> | undefined,
  onDelta: (delta: Delta) => void,
): Promise<Said> {
  const said: Said = { blocks: [] };
  const byIndex = new Map<number | undefined, ReplyBlock>();
  const count = replyCounter();
  for await (const { contentBlockStart, contentBlockDelta, messageStop, metadata } of events ?? []) {
    said.stopReason ??= messageStop?.stopReason;
    said.usage ??= metadata?.usage;
    const called = contentBlockStart?.start?.toolUse;
    if (called) byIndex.set(contentBlockStart.contentBlockIndex, { call: { id: called.toolUseId, name: called.name } });
    if (!contentBlockDelta?.delta) continue;
    const { contentBlockIndex: index, delta } = contentBlockDelta;
    count(byteLength(delta));
    const { text: thinking, signature, redactedContent } = delta.reasoningContent ?? {};
    const block = byIndex.get(index) ?? {};
    byIndex.set(index, block);
    extend(
      block,
      { text: delta.text, json: delta.toolUse?.input, thinking, signature, redacted: base64(redactedContent) },
      onDelta,
    );
  }
  return { ...said, blocks: [...byIndex.values()] };
}

/** An error inside a stream has a name and no status. */
const STATUS_OF: Record<string, number> = { ThrottlingException: 429, ValidationException: 400 };

function translate(error: unknown): unknown {
  if (error instanceof BedrockRuntimeServiceException) return new HostError(error.message, STATUS_OF[error.name]);
  const { name, message } = error as Error;
  if (message === "Region is missing")
    return new StepwellError(
      "invalid",
      "CONFIG_INVALID",
      "Bedrock needs a region. Set AWS_REGION, or the provider's region.",
    );
  if (name !== "CredentialsProviderError") return error;
  const fix = "Set AWS_PROFILE or the access key variables, or run `aws sso login`.";
  return new StepwellError("invalid", "MODEL_UNAUTHORIZED", `Bedrock needs AWS credentials (${message}). ${fix}`);
}

async function converse(client: BedrockRuntimeClient, target: Target, request: ModelRequest): Promise<Said> {
  const { onDelta, signal: abortSignal } = request;
  const input = converseInput(target, request);
  if (onDelta) return follow((await client.send(new ConverseStreamCommand(input), { abortSignal })).stream, onDelta);
  const { output, stopReason, usage } = await client.send(new ConverseCommand(input), { abortSignal });
  return { blocks: (output?.message?.content ?? []).map(blockOf), stopReason, usage };
}

export const speakConverse: Speak = async (target, request) => {
  const { endpoint } = target;
  const client = clients.get(endpoint) ?? connect(endpoint);
  clients.set(endpoint, client);
  const { blocks, stopReason, usage } = await converse(client, target, request).catch((error: unknown) =>
    Promise.reject(translate(error)),
  );
  const {
    inputTokens = 0,
    outputTokens: output,
    cacheReadInputTokens: cached = 0,
    cacheWriteInputTokens: cacheWrite = 0,
  } = usage ?? {};
  return {
    ...replyOfBlocks(blocks, stopReason, endpoint.provider),
    // This API counts cached tokens apart from the rest of the input.
    ...usageOf({ input: inputTokens + cached + cacheWrite, output, total: 0, reasoning: 0, cached, cacheWrite }),
  };
};

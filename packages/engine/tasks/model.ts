import type { Outcome, Reply } from "../../core/record/inputs.ts";
import type { Entry } from "../../core/record/transcript.ts";
import type { Manifest, PromptStep } from "../../core/schema/manifest.ts";
import { callsOf, type Message, textOf } from "../../core/schema/messages.ts";
import { modelOf } from "../../core/schema/models.ts";
import { nodeAt } from "../../core/schema/program.ts";
import { type Failure, failure } from "../../core/values/errors.ts";
import { byteLength, type JsonObject, parseAnswer, parseValue } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
import { fit as fitContext } from "../context/fit.ts";
import { BYTES_PER_TOKEN } from "../context/size.ts";
import { readableBytes, summaryRequest } from "../context/summary.ts";
import { withToolMedia } from "../context/tool-media.ts";
import { compileSchema } from "../host/json-schema.ts";
import type { Model, ModelOutcome, ModelReply, ModelRequest } from "../host/model.ts";
import { replyTooLarge } from "../models/wire/reply-size.ts";
import type { Assignment } from "../runs/assignment.ts";
import { readTranscript } from "../runs/transcript.ts";
import { type Catalog, catalogFor, unavailableTools } from "../tools/catalog.ts";
import { vetCalls } from "../tools/vet.ts";
import { streamDeltas } from "./deltas.ts";
import type { ModelAccess } from "./model-access.ts";
import { failedCall, modelAccess } from "./model-access.ts";
import { openingFor, REVIEW_SCHEMA } from "./stages.ts";

const failed = (error: Failure): Outcome => ({ type: "failed", error });

/** Missing usage is estimated, since a budget that counted it as nothing would never bind. */
function replyOf(
  { model, price }: Model,
  messages: Message[],
  { content, finishReason, usage: reported }: ModelReply,
): Reply {
  const estimate = (value: unknown): number => Math.ceil(byteLength(value) / BYTES_PER_TOKEN);
  const usage = {
    ...(reported ?? { inputTokens: estimate(messages), outputTokens: estimate(content), totalTokens: 0 }),
  };
  usage.totalTokens ||= usage.inputTokens + usage.outputTokens;
  if (price) {
    const { inputUsdPerMillion: input, outputUsdPerMillion: output, cachedInputUsdPerMillion: cached = input } = price;
    const { cacheWriteUsdPerMillion: written = 1.25 * input } = price;
    const { inputTokens, outputTokens, cachedInputTokens = 0, cacheWriteTokens = 0 } = usage;
    const plain = Math.max(0, inputTokens - cachedInputTokens - cacheWriteTokens);
    usage.costMicroUsd = Math.round(
      plain * input + cachedInputTokens * cached + cacheWriteTokens * written + outputTokens * output,
    );
  }
  return { content, finishReason, usage, usageEstimated: !reported, model };
}

async function checkAnswer(schema: JsonObject, text: string): Promise<Pick<Reply, "parsed" | "problem">> {
  const parsed = parseValue(text);
  const problem =
    parsed === undefined
      ? `it is not JSON${parseAnswer(text) === undefined ? "" : ` of at most ${LIMITS.manifestDepth} levels`}`
      : await (await compileSchema(schema))(parsed);
  return problem === undefined ? { parsed } : { problem };
}

function limitProblem({ limits }: Manifest, messages: Message[]): Failure | undefined {
  if (messages.length <= (limits?.maxMessagesPerPrompt ?? messages.length)) return undefined;
  return failure(
    "MESSAGE_LIMIT_EXCEEDED",
    `The prompt has ${messages.length} messages, more than limits.maxMessagesPerPrompt. Raise the limit.`,
  );
}

/** A summary is a model call like any other, so it takes this task, and its owner then asks again. */
async function summarize(
  access: ModelAccess,
  model: Model,
  request: ModelRequest,
  extras: Pick<Reply, "summarized" | "notices">,
): Promise<Outcome> {
  const obstacle = await access.obstacle(model, request);
  if (obstacle) return obstacle;
  const outcome = await model.call(request);
  const code = "CONTEXT_SUMMARY_FAILED";
  if (!outcome.ok) return failedCall(outcome, code);
  const { content, finishReason } = outcome.reply;
  if (textOf(content).trim() && (finishReason === "stop" || finishReason === "length"))
    return {
      type: "reply",
      reply: { ...replyOf(model, request.messages, outcome.reply), ...extras, ownKey: access.hasOwnKey(model) },
    };
  const fix = "Raise summarizer.maxOutputTokens, or choose another summarizer.model.";
  return failed(failure(code, `${model.provider}/${model.model} wrote no summary (${finishReason}). ${fix}`));
}

function summarizeConversation(
  { plan: { settings }, signal }: Assignment<"model">,
  access: ModelAccess,
  model: Model,
): Promise<Outcome> {
  const { summarizer } = settings.manifest.messages?.context ?? {};
  const dropped = settings.messages?.slice(0, settings.compaction?.dropped) ?? [];
  const messages = summaryRequest(dropped, summarizer, readableBytes(model.capabilities.maxInputTokens));
  return summarize(
    access,
    model,
    { messages, maxOutputTokens: summarizer?.maxOutputTokens, signal },
    { summarized: dropped.length },
  );
}

/** Lets a caller change what the model is offered, and stand between the step and its model. */
export interface ModelHooks {
  catalog(found: Catalog): Promise<Catalog>;
  call(model: Model, request: ModelRequest): Promise<ModelOutcome>;
}

export async function callModel(assignment: Assignment<"model">, hooks?: ModelHooks): Promise<Outcome> {
  const { engine, run, plan, log, task, signal, held } = assignment;
  const { stage, fallback, forbidCalls, isRepair, doublings = 0, squeeze = 0, noSummary } = task.job;
  const { manifest } = plan.program;
  const node = nodeAt<PromptStep>(plan.program, task.owner.step);
  const { step } = node;
  const reference = modelOf(manifest, step, fallback) ?? "";
  const access = await modelAccess(assignment);
  const model = plan.settings.live
    ? (await import("../models/realtime/model.ts")).liveModel(engine.host, reference, held?.respond)
    : access.resolve(reference);
  if (task.owner.step === plan.program.summarizer?.key) return summarizeConversation(assignment, access, model);
  const { capabilities } = model;
  const found = await catalogFor(engine.host, plan, step, run.tenant);
  const catalog = hooks ? await hooks.catalog(found) : found;
  const transcript = await log.read((values) =>
    readTranscript(values, plan, node, values.entries<Entry>(task.job.transcript)),
  );

  const offers = [...catalog.values()].map(({ offer }) => offer);
  const tools = stage || !offers.length ? undefined : offers;
  const { summarizer } = node.policies.context ?? {};
  const writer = summarizer?.model ? access.resolve(summarizer.model) : model;
  const shown = (messages: Message[]): Message[] => withToolMedia(messages, capabilities.imageInput !== false);
  const fitted = fitContext({
    rounds: stage ? [] : transcript.rounds.map(shown),
    summary: stage ? undefined : transcript.summary,
    compactions: stage ? 0 : transcript.compactions,
    opening: shown(openingFor(stage, transcript, offers)),
    policy: node.policies.context ?? {},
    maxInputTokens: capabilities.maxInputTokens,
    maxInputBytes: manifest.limits?.maxInputBytes,
    summarizerTokens: writer.capabilities.maxInputTokens,
    hasTools: tools !== undefined,
    squeeze,
    canSummarize: !noSummary && !stage,
  });
  if (fitted.kind === "fail") return failed(fitted.error);
  const { messages, reduced } = fitted;
  const notices: Reply["notices"] = reduced ? [{ type: "context.reduced", data: { scope: "step", ...reduced } }] : [];
  if (fitted.kind === "summarize") {
    const request = { messages, maxOutputTokens: summarizer?.maxOutputTokens, signal };
    return summarize(access, writer, request, { summarized: fitted.rounds, notices });
  }
  const missing = stage ? [] : unavailableTools(plan, step, found);
  if (missing.length) notices.push({ type: "diagnostic", data: { code: "TOOLS_UNAVAILABLE", tools: missing } });
  const problem = limitProblem(manifest, messages);
  if (problem) return failed(problem);

  const outputSchema = stage ? (stage === "plan" ? undefined : REVIEW_SCHEMA) : step.outputSchema;
  const cap =
    step.maxOutputTokens &&
    Math.min(step.maxOutputTokens * 2 ** doublings, capabilities.maxOutputTokens ?? Number.POSITIVE_INFINITY);
  const obstacle = await access.obstacle(model, { messages, tools, maxOutputTokens: cap, signal });
  if (obstacle) return obstacle;
  const deltas =
    plan.settings.stream && !stage && capabilities.streaming !== false ? streamDeltas(assignment) : undefined;
  const request: ModelRequest = {
    messages,
    tools,
    forbidCalls,
    outputSchema,
    isRepair,
    maxOutputTokens: stage ? undefined : cap,
    onDelta: held?.onDelta ?? deltas?.add,
    signal,
  };
  const outcome = await (hooks ? hooks.call(model, request) : model.call(request));
  const rest = await deltas?.end();
  if (!outcome.ok) return failedCall(outcome);

  const reply = replyOf(model, messages, outcome.reply);
  const text = textOf(reply.content);
  if (Buffer.byteLength(text) > LIMITS.valueBytes) throw replyTooLarge();
  const { omitted, unconstrained } = outcome.reply;
  if (omitted) {
    const message = `${model.provider}/${model.model} was not sent ${omitted.join(", ")}, which it refuses.`;
    notices.push({ type: "diagnostic", data: { code: "MODEL_OPTIONS_OMITTED", options: omitted, message } });
  }
  Object.assign(reply, { notices, unconstrained, ownKey: access.hasOwnKey(model) });
  if (!stage && callsOf(reply.content).length)
    Object.assign(reply, await vetCalls(assignment, step, catalog, transcript.effects, outcome.reply));
  else if (outputSchema) Object.assign(reply, await checkAnswer(outputSchema, text));
  return { type: "reply", reply, rest };
}

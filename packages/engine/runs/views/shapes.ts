import * as z from "zod";
import { STATUS_OF, STATUSES, type StopReason } from "../../../core/record/run.ts";
import { json, jsonObject } from "../../../core/schema/fields.ts";
import { QUEUE_KINDS } from "../../../core/schema/flow.ts";
import { conversationMessage, message } from "../../../core/schema/messages.ts";
import type { Json } from "../../../core/values/json.ts";
import type { Meter } from "../../../core/values/usage.ts";
import { maybe, runError, time, tokens } from "../../host/shapes.ts";

export const status = z.enum(STATUSES);
export const stopReason = z.enum(Object.keys(STATUS_OF) as StopReason[]);

const runUsage = z.object({
  ...tokens,
  steps: z.int(),
  reasoningTokens: z.int().optional(),
  cachedInputTokens: z.int().optional(),
  cacheWriteTokens: z.int().optional(),
  estimatedCost: z.number().optional().describe("The model provider's price in dollars, from pricing.models"),
});

export const showUsage = ({
  costMicroUsd,
  modelChargeMicroUsd: _,
  ownKeyCostMicroUsd: __,
  ...usage
}: Meter): RunUsage => ({
  ...usage,
  ...(costMicroUsd && { estimatedCost: costMicroUsd / 1e6 }),
});

const approval = z.object({
  id: z.string(),
  kind: z.enum(["step", "tool"]),
  runId: z.string().describe("The run that asks, which may be a sub-run"),
  stepId: z.string(),
  prompt: maybe,
  action: maybe,
  toolName: maybe,
  toolCallId: maybe,
  input: jsonObject.optional(),
  promptUrl: maybe.describe("In place of a prompt that is too large to show"),
  inputUrl: maybe.describe("In place of arguments that are too large to show"),
  reason: maybe,
  requestedAt: time,
  expiresAt: time.optional(),
});

const wait = z.object({
  kind: z.enum(["approval", "sleep", "signal", "queue", "provider"]),
  queue: z.enum(QUEUE_KINDS).optional().describe("The kind of queue"),
  provider: maybe,
  reason: z
    .enum(["limit", "rate_limited", "outage"])
    .optional()
    .describe("The config's limit, or the provider's answer"),
  stepId: maybe,
  until: time.optional(),
  runId: maybe.describe("The sub-run that waits"),
  signal: z.union([z.string(), z.array(z.string())]).optional(),
  key: maybe,
});

const callInDoubt = z.object({
  callId: z.string(),
  runId: z.string().describe("The run that made it, which may be a sub-run"),
  stepId: z.string(),
  toolName: maybe,
  toolCallId: maybe,
  input: json.optional().describe("A tool's arguments, or a webhook's method, URL and body"),
  inputStart: maybe.describe("In place of a large input, the start of its JSON"),
  idempotencyKey: z.string(),
  abandoned: z.boolean().optional().describe("Its step was given up, so no resume can settle it"),
});

export const runView = z.object({
  runId: z.string(),
  agent: maybe,
  parentRunId: maybe,
  forkedFrom: maybe,
  forkedTo: maybe.describe("The fork that has taken this run over"),
  rerunBy: z.array(z.string()).optional().describe("The forks from a step that have gone on in its place"),
  isTurn: z.boolean().optional().describe("It is a turn in a session"),
  status,
  stopReason: stopReason.optional(),
  output: json.optional(),
  outputUrl: maybe.describe("In place of an output that is too large to show"),
  error: runError.optional(),
  usage: runUsage,
  chargedMicroUsd: z.int().describe("For this run and its sub-runs"),
  budget: z.object({ maxTotalTokens: z.int().optional(), maxCostUsd: z.number().optional() }).optional(),
  approvals: z.array(approval),
  waits: z.array(wait).describe("What the run is waiting for, with the sleeps and signals of its sub-runs"),
  callsInDoubt: z.array(callInDoubt).describe("The irreversible calls that may or may not have acted"),
  callbacksOwed: z.int().describe("How many callbacks are neither delivered nor given up"),
  callbacksFailing: z.literal(true).optional().describe("The last attempt to deliver one failed"),
  metadata: jsonObject.optional(),
  attempt: z.int(),
  lastEventCursor: z.object({ attempt: z.int(), sequence: z.int() }),
  createdAt: time,
  updatedAt: time,
  stoppedAt: time.optional(),
});

export const runEvent = z.object({
  id: z.string(),
  runId: z.string(),
  type: z.string(),
  sequence: z.int(),
  attempt: z.int(),
  timestamp: time,
  stepId: maybe,
  stepPath: maybe,
  frameId: z.int().optional().describe("Tells one execution of a step from the others"),
  data: jsonObject,
});

const transcriptItem = z.object({
  id: z.string(),
  type: z.enum(["message", "tool-call", "tool-result"]),
  ...message.shape,
  createdAt: time,
  model: maybe,
});

export const runResult = runView
  .pick({ runId: true, status: true, stopReason: true, output: true, error: true, usage: true })
  .extend({
    state: jsonObject,
    variables: jsonObject,
    stepResults: z.array(
      z.object({
        stepId: z.string(),
        stepIndex: z.int(),
        status: z.literal("completed"),
        output: json.optional(),
        transcript: z.array(transcriptItem),
        usage: runUsage.omit({ steps: true }),
        completedAt: time,
      }),
    ),
    transcript: z.array(transcriptItem),
    artifacts: z.array(jsonObject),
    messages: z.array(conversationMessage).optional(),
    startedAt: time,
    completedAt: time,
  });

export type CallInDoubt = z.infer<typeof callInDoubt>;
export type RunUsage = z.infer<typeof runUsage>;
export type Approval = z.infer<typeof approval>;
export type RunView = z.infer<typeof runView>;
export type RunEvent = z.infer<typeof runEvent>;
/** An agent that may give nothing may have no `output`. */
export type RunResult<Output = Json | undefined> = Omit<z.infer<typeof runResult>, "output"> &
  (undefined extends Output ? { output?: Output } : { output: Output });

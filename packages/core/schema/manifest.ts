import * as z from "zod";
import { LIMITS } from "../values/limits.ts";
import { historyPolicy } from "./context.ts";
import { count, json, jsonObject, modelReference, name, unsupported, variableKey, variablePath } from "./fields.ts";
import { contract, onError, outerLoop, policies } from "./governance.ts";
import { message } from "./messages.ts";
import type { TurnStep } from "./turn-steps.ts";

const described = {
  name: z.string().optional(),
  description: z.string().optional(),
  metadata: jsonObject.optional(),
  extensions: z
    .looseObject({
      agentRuntime: z
        .looseObject({ stateProjection: unsupported("stateProjection", "Use outputSchema and outputVariable") })
        .optional(),
    })
    .optional(),
  workspaces: unsupported("workspaces"),
};

const history = z.union([
  z.literal("all"),
  z.strictObject({
    last: z.int().min(0).optional(),
    summary: z.boolean().optional(),
    insert: z.boolean().optional(),
    media: z.enum(["include", "latest", "omit"]).optional(),
  }),
]);

const everyStep = {
  ...described,
  id: name,
  when: z.string().optional(),
  outputVariable: variableKey.optional(),
  includeInFinalOutput: z.boolean().optional(),
  history: history.optional(),
  policies: z.strictObject({ onError: onError.optional() }).optional(),
};

const promptStep = z.strictObject({
  ...everyStep,
  type: z.literal("prompt"),
  prompt: z.string().optional(),
  systemPrompt: z.string().optional(),
  messages: z.array(message).min(1).optional(),
  model: modelReference.optional(),
  fallbackModel: modelReference.optional(),
  outputSchema: jsonObject.optional(),
  tools: z.array(name).optional(),
  agents: z.array(name).optional().describe("Other agents that the model may call as tools"),
  maxOutputTokens: count.optional(),
  maxSteps: count.optional().describe("The most model calls in the tool loop"),
  completionPolicy: z
    .strictObject({ onTruncation: z.enum(["fail", "accept"]).optional(), requireOutput: z.boolean().optional() })
    .optional(),
  policies: policies.optional(),
  loop: outerLoop.optional(),
  contract: contract.optional(),
});

const loopFields = z.strictObject({
  ...everyStep,
  type: z.literal("loop"),
  loop: z.strictObject({
    source: z.string().optional(),
    delimiter: z.string().min(1).optional(),
    itemVariable: variablePath.optional(),
    indexVariable: variablePath.optional(),
    resultVariable: variablePath.optional(),
    condition: z.string().optional(),
    goal: z.string().optional(),
    outputMode: z.enum(["array", "final"]).optional(),
    maxIterations: count.max(LIMITS.iterationsPerRun).optional(),
    concurrency: count.max(LIMITS.branches).optional(),
  }),
});

const approvalStep = z.strictObject({
  ...everyStep,
  type: z.literal("approval"),
  prompt: z.string().min(1),
  action: z.enum(["pause", "complete", "cancel"]).optional(),
  onReject: z.enum(["fail", "cancel", "complete", "continue"]).optional(),
  timeoutMs: count.optional().describe("With no decision by then, the request counts as refused"),
});

const webhookStep = z.strictObject({
  ...everyStep,
  type: z.literal("webhook"),
  url: z.string().min(1),
  method: z.enum(["GET", "POST", "PUT", "PATCH", "DELETE"]).optional(),
  headers: z.record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, "This is not a header name"), z.string()).optional(),
  body: json.optional(),
  timeoutMs: count.max(300_000).optional(),
  retries: z.int().min(0).max(10).optional(),
  idempotencyKey: z.string().min(1).optional(),
  effect: z
    .enum(["read", "idempotent", "irreversible"])
    .optional()
    .describe("Irreversible for a POST or PATCH with no idempotencyKey and no retries, and otherwise idempotent"),
});

const codeStep = z.strictObject({
  ...everyStep,
  type: z.literal("code"),
  language: name,
  code: z.string().min(1),
  timeoutMs: count.max(900_000).optional(),
  environment: z.record(z.string(), z.string()).optional(),
  sandbox: z
    .literal("step", { error: 'Each code step gets a fresh sandbox. Remove the field or write "step"' })
    .optional(),
});

const subRunFields = z.strictObject({
  ...everyStep,
  type: z.literal("sub-run"),
  manifestRef: name.optional(),
  variableMappings: z.record(variableKey, z.string().min(1)).optional(),
});

const variable = z.strictObject({
  key: variableKey,
  type: z.enum(["string", "number", "boolean", "object", "array", "json"]),
  value: json.optional(),
  requiresOverride: z.boolean().optional(),
  description: z.string().optional(),
  metadata: jsonObject.optional(),
});

export const schemaVersion = z.literal("1.0", { error: 'Write the version as the text "1.0", with the quotes' });

const manifestFields = z.strictObject({
  ...described,
  $schema: z.string().optional(),
  schemaVersion,
  id: name.optional(),
  model: modelReference.optional(),
  fallbackModel: modelReference.optional(),
  variables: z.array(variable).optional(),
  connections: z
    .array(
      z.strictObject({
        ref: name,
        alias: name.optional(),
        tools: z.array(name).optional(),
        mode: z.enum(["read", "read_write"]).optional(),
        required: z.boolean().optional(),
      }),
    )
    .optional(),
  limits: z
    .strictObject({
      maxSteps: count.optional(),
      maxMessagesPerPrompt: count.optional(),
      maxInputBytes: count.optional(),
      maxOutputBytes: count.optional(),
      maxToolCallsPerIteration: count.optional(),
      providerTimeoutMs: count.max(LIMITS.taskTimeoutMs).optional(),
    })
    .optional(),
  messages: z
    .strictObject({
      required: z.boolean().optional(),
      description: z.string().optional(),
      maxMessages: z.int().min(2).optional(),
      maxBytes: z.int().min(1024).optional(),
      requireSignature: z
        .literal(false, { error: "Stepwell does not support signed histories. Remove the field" })
        .optional(),
      context: historyPolicy.optional(),
      markers: z.strictObject({ summary: z.string().optional(), note: z.string().optional() }).optional(),
      metadata: jsonObject.optional(),
    })
    .optional(),
  policies: policies.optional(),
});

export type PromptStep = z.infer<typeof promptStep>;
export type ApprovalStep = z.infer<typeof approvalStep>;
export type WebhookStep = z.infer<typeof webhookStep>;
export type CodeStep = z.infer<typeof codeStep>;
export type LoopStep = z.infer<typeof loopFields> & { steps: Step[] };
export type SubRunStep = z.infer<typeof subRunFields> & { manifest?: Manifest };
export type Step = PromptStep | LoopStep | ApprovalStep | WebhookStep | CodeStep | SubRunStep | TurnStep;
export type Manifest = z.infer<typeof manifestFields> & { steps: Step[] };
export type Variable = z.infer<typeof variable>;
export type History = z.infer<typeof history>;
export type ConnectionUse = NonNullable<Manifest["connections"]>[number];

const steps: z.ZodType<Step[], Step[]> = z.lazy(() => z.array(step)).meta({ id: "Steps" });

export const manifest: z.ZodType<Manifest, Manifest> = manifestFields.extend({ steps }).meta({ id: "Manifest" });

const step = z.discriminatedUnion("type", [
  promptStep,
  loopFields.extend({ steps }),
  approvalStep,
  webhookStep,
  codeStep,
  subRunFields.extend({ manifest: manifest.optional() }),
]);

import * as z from "zod";
import { LIMITS } from "../values/limits.ts";
import { DAY_MS, msOf } from "../values/time.ts";
import { historyPolicy } from "./context.ts";
import {
  count,
  duration,
  durationTemplate,
  json,
  jsonObject,
  modelReference,
  name,
  signalName,
  timeTemplate,
  unsupported,
  variableKey,
  variablePath,
} from "./fields.ts";
import { flowSchema } from "./flow.ts";
import type { FunctionSpec, RunStep } from "./function-steps.ts";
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
    onItemError: z.enum(["fail", "skip"]).optional(),
    errorsVariable: variableKey.optional().describe("Gets the index, the item and the error of each that is skipped"),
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
  connection: name.optional().describe("An HTTP connection of the host's. The url is then a path"),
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

const ARGUMENTS = 'Write the arguments as an object, or as one "{{ variable }}" that holds them';

const toolStep = z.strictObject({
  ...everyStep,
  type: z.literal("tool"),
  tool: name,
  input: z.union([jsonObject, z.string().regex(/^\{\{[^{}]+\}\}$/, ARGUMENTS)], { error: ARGUMENTS }).optional(),
});

const sleepStep = z.strictObject({
  ...everyStep,
  type: z.literal("sleep"),
  duration: durationTemplate.optional(),
  until: timeTemplate.optional(),
});

const waitStep = z.strictObject({
  ...everyStep,
  type: z.literal("wait"),
  signal: z.union([signalName, z.array(signalName).min(1).max(LIMITS.signalNames)], {
    error: "Name the signal to wait for, or a list of them. To wait for a time, use type: sleep",
  }),
  key: z
    .union([z.string().min(1), z.number()], { error: 'Write the key as text, such as "{{ order.id }}"' })
    .optional(),
  lookback: duration
    .refine(
      (given) => (msOf(given) ?? 0) <= LIMITS.signalDays * DAY_MS,
      "Signals are kept for 30 days. Look back no further",
    )
    .optional()
    .describe("Also takes signals from this long before the run was submitted"),
  timeout: durationTemplate.optional(),
  onTimeout: onError.optional(),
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
  detach: z.boolean().optional().describe("Starts it as a run of its own, and goes on"),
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
  flow: flowSchema.optional(),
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
/** In a workflow it has no `input`, and takes the node's. */
export type ToolStep = z.infer<typeof toolStep>;
export type SleepStep = z.infer<typeof sleepStep>;
export type WaitStep = z.infer<typeof waitStep>;
export type CodeStep = z.infer<typeof codeStep>;
export type LoopStep = z.infer<typeof loopFields> & { steps: Step[] };
export type SubRunStep = z.infer<typeof subRunFields> & { manifest?: Manifest };
export type Step =
  | PromptStep
  | LoopStep
  | ApprovalStep
  | WebhookStep
  | ToolStep
  | SleepStep
  | WaitStep
  | CodeStep
  | SubRunStep
  | TurnStep
  | RunStep;
export type Manifest = z.infer<typeof manifestFields> & { steps: Step[]; function?: FunctionSpec };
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
  toolStep,
  sleepStep,
  waitStep,
  codeStep,
  subRunFields.extend({ manifest: manifest.optional() }),
]);

import * as z from "zod";
import { count, identifier, jsonObject, name, secret, unsupported } from "../../core/schema/fields.ts";
import { providerLimits } from "../../core/schema/flow.ts";
import { policyRule } from "../../core/schema/governance.ts";
import { schemaVersion } from "../../core/schema/manifest.ts";
import { scheduleSchema } from "../../core/schema/schedule.ts";
import { triggerSchema } from "../../core/schema/trigger.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { own } from "../../core/values/json.ts";
import type { CodeRequest } from "./ports.ts";

const setting = z.union([z.string(), secret]);
const headers = z.record(z.string(), setting);

export const DRIVERS = [
  "openai",
  "anthropic",
  "google",
  "xai",
  "groq",
  "cohere",
  "bedrock",
  "openai-compatible",
] as const;

const provider = z.strictObject({
  driver: z.enum(DRIVERS).optional().describe("A built-in provider, or one of the module's, needs none"),
  limits: providerLimits.optional().describe("Held across all runs and processes"),
  baseURL: setting.optional(),
  apiKey: secret.optional(),
  headers: headers.optional(),
  includeUsage: z.boolean().optional(),
  region: z
    .string()
    .regex(/^[a-z]+(-[a-z]+)+-\d+$/, "Write an AWS region, such as eu-west-1")
    .optional()
    .describe("For the driver bedrock"),
});

const price = z.strictObject({
  inputUsdPerMillion: z.number().min(0),
  outputUsdPerMillion: z.number().min(0),
  cachedInputUsdPerMillion: z.number().min(0).optional(),
  cacheWriteUsdPerMillion: z.number().min(0).optional().describe("1.25 times the input price by default"),
});

const profile = z.strictObject({
  provider: name,
  model: name,
  options: jsonObject.optional(),
  capabilities: z
    .strictObject({
      streaming: z.boolean().optional(),
      tools: z.boolean().optional(),
      structuredOutput: z.boolean().optional(),
      reasoning: z.boolean().optional(),
      imageInput: z.boolean().optional(),
      maxInputTokens: count.optional(),
      maxOutputTokens: count.optional(),
    })
    .optional(),
});

const clientCredentials = z.strictObject({
  type: z.literal("client_credentials"),
  clientId: setting,
  clientSecret: secret,
  scopes: z.array(z.string()).optional(),
  issuer: z.url().optional().describe("The one authorization server that may be sent the secret"),
});

const otherAuths = [
  z.strictObject({ type: z.literal("none") }),
  z.strictObject({ type: z.literal("bearer"), token: secret }),
  z.strictObject({ type: z.literal("oauth") }),
] as const;

const httpConnection = z.strictObject({
  driver: z.literal("http"),
  url: setting,
  headers: headers.optional(),
  auth: z
    .discriminatedUnion("type", [
      ...otherAuths,
      clientCredentials.extend({ tokenUrl: z.url().optional().describe("For an issuer that publishes no metadata") }),
    ])
    .optional(),
});

const mcpConnection = z.strictObject({
  driver: z.literal("mcp"),
  url: setting,
  headers: headers.optional(),
  auth: z.discriminatedUnion("type", [...otherAuths, clientCredentials]).optional(),
  mode: z.enum(["read", "read_write"]).optional(),
  tools: z.array(name).optional(),
  readTools: z.array(name).optional(),
  required: z.boolean().optional(),
  connectTimeoutMs: count.optional(),
  toolTimeoutMs: count.optional(),
});

const origin = z
  .string()
  .refine(
    (text) => /^https?:\/\/[^/?#@*\s]+\/?$/i.test(text) && URL.canParse(text),
    "Name each origin in full, with no path and no *, such as https://app.example.com",
  );

export const configSchema = z.strictObject({
  $schema: z.string().optional(),
  version: schemaVersion.optional(),
  providers: z.record(name, provider).optional(),
  models: z.record(name, profile).optional(),
  connections: z.record(name, z.discriminatedUnion("driver", [mcpConnection, httpConnection])).optional(),
  agents: z.string().optional(),
  module: z.string().optional(),
  policy: z.array(policyRule).optional(),
  triggers: z.record(identifier, triggerSchema).optional(),
  schedules: z.record(identifier, scheduleSchema.extend({ tenant: identifier.optional() })).optional(),
  pricing: z
    .strictObject({
      stepMicroUsd: z.int().min(0).optional(),
      modelMultiplier: z.number().min(0).max(1000).optional().describe("Charges the estimated model cost times this"),
      models: z.record(z.string(), price).optional().describe('Keyed by "provider/model"'),
    })
    .optional(),
  billing: z
    .strictObject({
      stripe: z
        .strictObject({
          apiKey: secret,
          eventName: name,
          modelEventName: name.optional().describe("The meter for the charge on model cost, in micro-dollars"),
          baseURL: setting.optional(),
        })
        .optional(),
    })
    .optional(),
  cors: z.strictObject({ origins: z.array(origin).describe("The pages that may call the API") }).optional(),
  egress: z.strictObject({ allow: z.array(z.string()).optional() }).optional(),
  code: z
    .strictObject({
      languages: z.array(z.enum(["javascript", "python"])).optional(),
      memoryMb: count.max(2048).optional(),
      maxOutputBytes: count.max(4 * 1024 * 1024).optional(),
    })
    .optional(),
  limits: z
    .strictObject({
      submissionsPerSecond: count.optional(),
      signalsPerSecond: count.optional(),
      queueLength: count.optional(),
    })
    .optional(),
  telemetry: z
    .strictObject({
      endpoint: setting.describe("An OTLP/HTTP collector, such as http://127.0.0.1:4318"),
      headers: headers.optional(),
      serviceName: name.optional(),
      content: z.boolean().optional().describe("Puts outputs, tool arguments and tool results in spans"),
    })
    .optional(),
  retention: z.strictObject({ days: z.number().positive() }).optional(),
  workspaces: unsupported("workspaces"),
  sandbox: unsupported("container sandboxes", "Enable code steps with code.languages"),
  messages: unsupported("host message settings", "Set limits in each manifest's messages field"),
});

export const stagesSchema = z.strictObject({
  stages: z
    .record(
      z.string().regex(/^[A-Za-z0-9][A-Za-z0-9-]*$/, "Name a stage with letters, digits and dashes"),
      jsonObject.nullable(),
    )
    .optional()
    .describe("Each is merged over the rest for that stage. null removes a field"),
});

/** A config as it is written, before a stage is chosen. */
export const writtenConfigSchema = configSchema.extend(stagesSchema.shape);

export type WrittenConfig = z.infer<typeof writtenConfigSchema>;
export type Config = z.infer<typeof configSchema>;
export type ProviderConfig = z.infer<typeof provider> & { driver: (typeof DRIVERS)[number] };
export type ModelProfile = z.infer<typeof profile>;
export type ModelPrice = z.infer<typeof price>;
export type ConnectionConfig = z.infer<typeof mcpConnection>;
export type HttpConnectionConfig = z.infer<typeof httpConnection>;
export type Setting = z.infer<typeof setting>;
export type Env = Readonly<Record<string, string | undefined>>;

/** A provider that is named after a driver needs no entry, and no `driver` in one. */
export function providerIn({ providers }: Config, name: string): ProviderConfig | undefined {
  const given = own(providers, name);
  const driver = given?.driver ?? DRIVERS.find((one) => one === name && one !== "openai-compatible");
  return driver && { ...given, driver };
}

/** `purpose` ends the sentence "Set it to ...". */
export function readSetting(value: Setting, env: Env, purpose: string): string {
  if (typeof value === "string") return value;
  const found = own(env, value.env)?.trim();
  if (found) return found;
  throw new StepwellError("invalid", "SECRET_MISSING", `The variable ${value.env} is not set. Set it to ${purpose}.`);
}

export function enabledLanguage({ code }: Config, language: string): CodeRequest["language"] {
  const enabled = code?.languages?.find((name) => name === language);
  if (enabled) return enabled;
  const known = language === "javascript" || language === "python";
  const fix = known
    ? `Add it to code.languages in the host's config`
    : 'Use "javascript" or "python", and list it in code.languages';
  throw new StepwellError("invalid", "CODE_DISABLED", `Code steps in "${language}" are not enabled. ${fix}`);
}

/** What few projects use is installed by those that do. */
const OPTIONAL = {
  pyodide: { version: "314", use: "Python code steps need" },
  stripe: { version: "23", use: "The export to Stripe needs" },
};

export const optionalPackagesOf = ({ code, billing }: Config): (keyof typeof OPTIONAL)[] => [
  ...(code?.languages?.includes("python") ? (["pyodide"] as const) : []),
  ...(billing?.stripe ? (["stripe"] as const) : []),
];

export function packageMissing(name: keyof typeof OPTIONAL): StepwellError {
  const { version, use } = OPTIONAL[name];
  const message = `${use} the package ${name}, which is not installed. Run: npm install ${name}@${version}`;
  return new StepwellError("invalid", "PACKAGE_MISSING", message);
}

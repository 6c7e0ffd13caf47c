import type { ProviderConfig } from "../../host/config.ts";

export type Driver = ProviderConfig["driver"];

/**
 * How a host differs in what it must be sent. What hosts send back needs no table: any of them may sit behind
 * `openai-compatible`, so every reply is read as if it could have any host's oddities.
 */
export interface Quirks {
  baseURL?: string;
  /** The first that is set holds the API key. */
  keyVariables: string[];
  api: "responses" | "chat" | "messages" | "converse";
  /** Under another name a host may ignore the cap, and bill for it. */
  outputCap: "max_output_tokens" | "max_completion_tokens" | "max_tokens";
  /** Where an output schema goes. "both" is for hosts that may ignore the parameter. */
  schema: "parameter" | "prompt" | "both";
  /** The provider's own host takes the parameter beside tools. Others refuse the pair, or then never call a tool. */
  schemaWithTools?: boolean;
  /** It refuses a call in the history that has no thought signature. */
  signsCalls?: boolean;
  /** Parameters that are left out, because the host refuses or ignores them. */
  omit: string[];
  /** Also left out, unless the profile says that the model does not reason. */
  omitWhenReasoning?: string[];
  maxTemperature?: number;
  maxTools?: number;
}

const PENALTIES = ["frequency_penalty", "presence_penalty"];

const OPENAI_ONLY = ["seed", "logit_bias", "verbosity", "reasoning_summary", ...PENALTIES];

export const QUIRKS: Record<Driver, Quirks> = {
  // Recent models refuse tools on Chat Completions.
  openai: {
    baseURL: "https://api.openai.com/v1",
    keyVariables: ["OPENAI_API_KEY"],
    api: "responses",
    outputCap: "max_output_tokens",
    schema: "parameter",
    schemaWithTools: true,
    omit: ["stop", "seed", "top_k", "logit_bias", ...PENALTIES],
  },
  anthropic: {
    baseURL: "https://api.anthropic.com/v1/",
    keyVariables: ["ANTHROPIC_API_KEY"],
    api: "messages",
    outputCap: "max_tokens",
    schema: "both",
    schemaWithTools: true,
    omit: OPENAI_ONLY,
    maxTemperature: 1,
  },
  bedrock: {
    keyVariables: [],
    api: "converse",
    outputCap: "max_tokens",
    schema: "prompt",
    omit: ["top_k", "parallel_tool_calls", "tool_choice", ...OPENAI_ONLY],
    maxTemperature: 1,
  },
  google: {
    baseURL: "https://generativelanguage.googleapis.com/v1beta/openai/",
    keyVariables: ["GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY"],
    api: "chat",
    outputCap: "max_tokens",
    schema: "parameter",
    signsCalls: true,
    omit: ["top_k", "frequency_penalty", "logit_bias"],
  },
  xai: {
    baseURL: "https://api.x.ai/v1",
    keyVariables: ["XAI_API_KEY"],
    api: "chat",
    outputCap: "max_completion_tokens",
    schema: "parameter",
    omit: [],
    omitWhenReasoning: ["stop", ...PENALTIES],
  },
  groq: {
    baseURL: "https://api.groq.com/openai/v1",
    keyVariables: ["GROQ_API_KEY"],
    api: "chat",
    outputCap: "max_completion_tokens",
    schema: "parameter",
    omit: ["logprobs", "top_logprobs", "logit_bias", ...PENALTIES],
    maxTools: 128,
  },
  cohere: {
    baseURL: "https://api.cohere.ai/compatibility/v1",
    keyVariables: ["COHERE_API_KEY", "CO_API_KEY"],
    api: "chat",
    outputCap: "max_tokens",
    schema: "parameter",
    omit: ["stream_options", "tool_choice", "parallel_tool_calls", "reasoning_effort", "user"],
  },
  // What every host understands. Ollama knows neither max_completion_tokens nor tool_choice.
  "openai-compatible": {
    keyVariables: [],
    api: "chat",
    outputCap: "max_tokens",
    schema: "both",
    omit: ["tool_choice"],
  },
};

/** Every variable that the built-in providers read. */
export const PROVIDER_VARIABLES: string[] = [
  ...Object.values(QUIRKS).flatMap(({ keyVariables }) => keyVariables),
  "OPENAI_BASE_URL",
];

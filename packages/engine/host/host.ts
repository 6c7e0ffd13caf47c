import type { Manifest } from "../../core/schema/manifest.ts";
import type { Config, Env } from "./config.ts";
import type { Agents } from "./function-agent.ts";
import type { ModelProvider } from "./model.ts";
import type { CredentialHook, Tool } from "./tool.ts";

// biome-ignore lint/suspicious/noExplicitAny: each kind of function takes its own arguments
export type UserFunction = (...args: any[]) => unknown;

/** What a verifier knows of a delivery beside that it is genuine. `id` tells a redelivery, and `body` replaces the JSON. */
export type VerifiedDelivery = { id?: string | number; event?: string; body?: unknown };

/** Says whether a delivery is the sender's own. The headers' names are in lower case. A throw refuses it. */
export type TriggerSource = (delivery: {
  body: Uint8Array;
  text: string;
  headers: Record<string, string>;
  secrets: string[];
}) => boolean | VerifiedDelivery | Promise<boolean | VerifiedDelivery>;

/** The exports of the user's module. */
export interface UserModule {
  tools?: Tool[];
  agents?: Agents;
  plugins?: unknown[];
  /** Agents' callbacks and workflows' function nodes, by the names that `moduleOf` gives them. */
  functions?: Record<string, UserFunction>;
  /** Models written in code, by provider name. */
  providers?: Record<string, ModelProvider>;
  credentials?: CredentialHook;
  /** Verifiers for triggers, by the name that a trigger gives as its source. */
  sources?: Record<string, TriggerSource>;
}

/** What the operator supplies. A request can name these things and never supply them. */
export interface Host {
  config: Config;
  env: Env;
  /** By id. */
  agents: Record<string, Manifest>;
  module: UserModule;
}

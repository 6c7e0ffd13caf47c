import type * as z from "zod";
import type { JsonObject } from "../../core/values/json.ts";

/** What a second call with the same idempotency key would do: nothing, the same thing once, or the thing again. */
export type Effect = "read" | "idempotent" | "irreversible";

export interface ToolContext {
  runId: string;
  tenant: string;
  stepId: string;
  toolCallId: string;
  /** The same for every attempt at this call, and for no other call. */
  idempotencyKey: string;
  /** W3C trace context for whatever the tool calls. */
  traceparent?: string;
  /** Aborts when the run is cancelled or the tool's time is up. */
  signal: AbortSignal;
}

// biome-ignore lint/suspicious/noExplicitAny: a list of tools holds many input types
export interface Tool<Input = any, Output = unknown, Given = unknown> {
  name: string;
  description: string;
  input: z.ZodType<Input, Given> | JsonObject;
  /** "irreversible" by default. */
  effect?: Effect;
  requiresApproval?: boolean | ((input: Input) => boolean | Promise<boolean>);
  /** With no decision by then, the request for approval counts as refused. */
  approvalTimeoutMs?: number;
  /** In a conversation: if the tool returns nothing, the turn waits for the client to send its result. */
  isLongRunning?: boolean;
  timeoutMs?: number;
  /** Further tries after a throw or a time-out. An irreversible tool gets them only after `acted: false`. */
  retries?: number;
  execute(input: Input, context: ToolContext): Output;
}

/** Supplies the bearer token of a connection whose auth type is "oauth". */
export type CredentialHook = (request: { connection: string; tenant: string }) => string | Promise<string>;

export const defineTool = <Input = JsonObject, Output = unknown, Given = unknown>(
  tool: Tool<Input, Output, Given>,
): Tool<Input, Output, Given> => tool;

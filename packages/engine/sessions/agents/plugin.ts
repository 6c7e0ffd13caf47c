import type { Content, Event, Fields, LlmResponse } from "../../../core/sessions/event-schema.ts";
import { messageOf, StepwellError } from "../../../core/values/errors.ts";
import type { Tool } from "../../host/tool.ts";
import type { Context, InvocationContext } from "./context.ts";

export interface LlmRequest {
  model: string;
  contents: Content[];
  config: { systemInstruction?: string; maxOutputTokens?: number };
  toolsDict: Record<string, ToolInfo>;
}

export type ToolInfo = Pick<Tool, "name" | "description">;

// biome-ignore lint/suspicious/noConfusingVoidType: a hook that only watches has no return statement
export type Answer<T> = T | undefined | void | Promise<T | undefined | void>;

type InRun = { invocationContext: InvocationContext };
type InAgent = { agent: InvocationContext["agent"]; callbackContext: Context };
type InNode = { node: InvocationContext["agent"]; nodeContext: Context };
type InTool = { tool: ToolInfo; toolArgs: Fields; toolContext: Context };

export interface Hooks {
  onUserMessageCallback(params: InRun & { userMessage: Content }): Answer<Content>;
  beforeRunCallback(params: InRun): Answer<Content>;
  onEventCallback(params: InRun & { event: Event }): Answer<Event>;
  afterRunCallback(params: InRun): Answer<never>;
  beforeAgentCallback(params: InAgent): Answer<Content>;
  afterAgentCallback(params: InAgent): Answer<Content>;
  beforeNodeCallback(params: InNode & { input: unknown }): Answer<unknown>;
  afterNodeCallback(params: InNode & { output: unknown }): Answer<unknown>;
  beforeToolSelection(params: {
    callbackContext: Context;
    tools: Record<string, ToolInfo>;
  }): Answer<Record<string, ToolInfo>>;
  beforeModelCallback(params: { callbackContext: Context; llmRequest: LlmRequest }): Answer<LlmResponse>;
  afterModelCallback(params: { callbackContext: Context; llmResponse: LlmResponse }): Answer<LlmResponse>;
  onModelErrorCallback(params: { callbackContext: Context; llmRequest: LlmRequest; error: Error }): Answer<LlmResponse>;
  beforeToolCallback(params: InTool): Answer<Fields>;
  afterToolCallback(params: InTool & { result: Fields }): Answer<Fields>;
  onToolErrorCallback(params: InTool & { error: Error }): Answer<Fields>;
}

export type Plugin = Partial<Hooks> & { readonly name: string };

export type Params<Hook extends keyof Hooks> = Parameters<Hooks[Hook]>[0];
export type Given<Hook extends keyof Hooks> = Exclude<Awaited<ReturnType<Hooks[Hook]>>, void> | undefined;

/** Runs users' code, and says whose code it was if it throws. */
export async function blaming<T>(code: string, who: string, work: () => T): Promise<Awaited<T>> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof StepwellError && error.retryable) throw error;
    throw Object.assign(new StepwellError("invalid", code, `${who} threw: ${messageOf(error)}`), { cause: error });
  }
}

/** Asks each plugin in turn. The first answer wins, and later plugins are not asked. */
export async function firstAnswer<Hook extends keyof Hooks>(
  plugins: readonly Plugin[],
  hook: Hook,
  params: Params<Hook>,
): Promise<Given<Hook>> {
  for (const plugin of plugins) {
    const method = plugin[hook] as ((params: Params<Hook>) => Given<Hook>) | undefined;
    const answer = await blaming("PLUGIN_FAILED", `${hook} of plugin "${plugin.name}"`, () =>
      method?.call(plugin, params),
    );
    if (answer !== undefined) return answer;
  }
  return undefined;
}

/** Marks the hooks that a base class supplies. It is global, since a module may bring its own copy of the package. */
export const DOES_NOTHING = Symbol.for("stepwell.doesNothing");

export const implementsHook = (plugins: readonly Plugin[], hook: keyof Hooks): boolean =>
  plugins.some((plugin) => plugin[hook] && !(DOES_NOTHING in plugin[hook]));

import { callsOf, type Message, type Part, textOf } from "../../core/schema/messages.ts";
import { asText, isObject, parseAnswer } from "../../core/values/json.ts";
import type { ModelProvider } from "../../engine/host/model.ts";

type ChatMessage = { role: "system" | "user" | "assistant"; content: string };
type Offer = { name: string; description: string; parameters: { type: "object"; properties: Record<string, never> } };
type Called = { name: string; arguments: string };
type Usage = { promptTokens: number; completionTokens: number; totalTokens: number };
type Settings = { messages: ChatMessage[]; model?: string; temperature?: number; maxTokens?: number };

/** A model as HazelJS takes one. */
export interface LLMProvider {
  chat(request: Settings & { tools?: { type: "function"; function: Offer }[] }): Promise<{
    content: string;
    tool_calls?: { id?: string; type?: string; function: Called }[];
    usage?: Usage;
    finishReason?: string;
  }>;
}

/** As much of `@hazeljs/ai` as is used. */
interface AIService {
  complete(request: Settings & { functions?: Offer[] }): Promise<{
    content: string;
    toolCalls?: { id?: string; function: Called }[];
    functionCall?: Called;
    usage?: Usage;
    finishReason?: string;
  }>;
}

export const AgentService = {
  createLLMProviderFromAI: (service: AIService): LLMProvider => ({
    async chat({ tools, ...request }) {
      const { toolCalls, functionCall, ...reply } = await service.complete({
        ...request,
        functions: tools?.map((tool) => tool.function),
      });
      return { ...reply, tool_calls: toolCalls?.length ? toolCalls : functionCall && [{ function: functionCall }] };
    },
  }),
};

/** Such a model takes only text, so a call and its result are told to it in words. */
function chatMessage({ role, content }: Message): ChatMessage {
  const calls = callsOf(content).map(({ name, input }) => `I call ${name} with ${asText(input)}.`);
  const results = content.flatMap((part) =>
    part.type === "tool-result"
      ? `${part.result.name} ${part.result.error ? "failed" : "gave"}: ${asText(part.result.error ?? part.result.output)}`
      : [],
  );
  return {
    role: role === "tool" ? "user" : role,
    content: [textOf(content), ...calls, ...results].filter(Boolean).join("\n"),
  };
}

export const providerOf =
  (llm: LLMProvider): ModelProvider =>
  async ({ model, options, messages, tools, forbidCalls, maxOutputTokens, onDelta }) => {
    const offers = forbidCalls ? undefined : tools;
    const {
      content: text,
      tool_calls: calls = [],
      usage,
      finishReason,
    } = await llm.chat({
      messages: messages.map(chatMessage),
      model: model === "default" ? undefined : model,
      temperature: options.temperature as number | undefined,
      maxTokens: maxOutputTokens,
      tools: offers?.map(({ name, description, inputSchema }) => ({
        type: "function",
        function: { name, description, parameters: inputSchema as Offer["parameters"] },
      })),
    });
    if (text) onDelta?.({ kind: "text", text });
    const content: Part[] = text ? [{ type: "text", text }] : [];
    const malformed: Record<string, string> = {};
    for (const [at, { function: called, id = `call_${at}` }] of calls.entries()) {
      const input = parseAnswer(called.arguments || "{}");
      if (!isObject(input)) malformed[id] = "They are not a JSON object.";
      content.push({ type: "tool-call", call: { id, name: called.name, input: isObject(input) ? input : {} } });
    }
    const used = usage && {
      inputTokens: usage.promptTokens,
      outputTokens: usage.completionTokens,
      totalTokens: usage.totalTokens,
    };
    return {
      ok: true,
      reply: { content, malformed, usage: used, finishReason: finishReason === "length" ? "length" : "stop" },
    };
  };

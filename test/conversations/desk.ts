import { onTestFinished } from "vitest";
import * as z from "zod";
import {
  FunctionTool,
  getFunctionCalls,
  getFunctionResponses,
  InMemoryRunner,
  stringifyContent,
} from "../../packages/sdk/index.ts";
import { type Call, type Rule, startModel } from "../support/model.ts";

export const model = "mock/m";
export const userId = "ana";

export const say = (text: string) => ({ role: "user", parts: [{ text }] });
export const calls = (name: string, input: unknown = {}) => ({ tools: [{ name, input }] });
export const systemOf = ({ body }: Call): string =>
  body.messages.find(({ role }: any) => role === "system")?.content ?? "";

export async function collect<T>(events: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const event of events) all.push(event);
  return all;
}

/** An event in a few words. */
export function gist(event: any): string {
  const said = [
    event.errorCode,
    ...getFunctionCalls(event).map(({ name }) => `calls ${name}`),
    ...getFunctionResponses(event).map(({ name, response }) => `${name} gives ${JSON.stringify(response)}`),
    stringifyContent(event),
  ];
  return `${event.author}: ${said.filter(Boolean).join(", ")}`;
}

/** What a provider demands of a history: each call is answered at once, and no answer lacks its call. */
export function historyProblem({ body }: Call): string | undefined {
  let open: string[] = [];
  for (const { role, tool_calls, tool_call_id } of body.messages) {
    if (role === "tool" && !open.includes(tool_call_id)) return `${tool_call_id} answers no call`;
    if (role !== "tool" && open.length) break;
    open = role === "tool" ? open.filter((id) => id !== tool_call_id) : (tool_calls ?? []).map(({ id }: any) => id);
  }
  return open.length ? `${open} has no result` : undefined;
}

/** A loopback model that, like a real one, refuses a broken history. */
export async function strictModel(rule: Rule) {
  const llm = await startModel((call, response) => {
    const message = historyProblem(call);
    return message ? { status: 400, error: { message } } : rule(call, response);
  });
  onTestFinished(() => llm.stop());
  return { llm, configuration: { providers: { mock: { driver: "openai-compatible" as const, baseURL: llm.url } } } };
}

export async function talkTo(runner: any, state?: object) {
  const { id: sessionId } = await runner.sessionService.createSession({ appName: runner.appName, userId, state });
  const key = { appName: runner.appName, userId, sessionId };
  const stream = (message: any, more = {}) =>
    runner.runAsync({ userId, sessionId, newMessage: typeof message === "string" ? say(message) : message, ...more });
  return {
    key,
    stream,
    send: (message: any, more = {}) => collect<any>(stream(message, more)),
    session: () => runner.sessionService.getSession(key),
  };
}

/** A runner in memory, with one session open. */
export async function open(
  agent: any,
  rule: Rule = ({ prompt }) => ({ text: `re: ${prompt}` }),
  { state, ...options }: any = {},
) {
  const { llm, configuration } = await strictModel(rule);
  const runner = new InMemoryRunner({
    agent,
    ...options,
    configuration: { ...configuration, ...options.configuration },
  });
  onTestFinished(() => runner.close());
  return { llm, runner, ...(await talkTo(runner, state)) };
}

export const tool = (name: string, execute: (input: any, context: any) => unknown, more = {}) =>
  new FunctionTool({ name, description: name, parameters: z.looseObject({}), execute, ...more });

/** Calls the tools, then repeats what they gave. */
export const using =
  (...tools: [name: string, input?: unknown][]): Rule =>
  ({ toolResults }) =>
    toolResults.length
      ? { text: `got ${toolResults.join(" ")}` }
      : { tools: tools.map(([name, input = {}]) => ({ name, input })) };

export function answering(request: any, response: object) {
  const { id, name } = getFunctionCalls(request)[0]!;
  return { role: "user", parts: [{ functionResponse: { id, name, response } }] };
}

export function gate<T = void>() {
  let open!: (value: T) => void;
  const passed = new Promise<T>((resolve) => {
    open = resolve;
  });
  return { open, passed };
}

/** Gemini: Chat Completions follow `rule`, and its own API answers with this status and body. */
export const searching =
  (rule: Rule, status: number, body: unknown): Rule =>
  (call, response) =>
    call.body.contents
      ? void response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body))
      : rule(call, response);

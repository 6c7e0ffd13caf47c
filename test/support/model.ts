import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export interface Call {
  /** With its query. */
  path: string;
  body: any;
  headers: http.IncomingHttpHeaders;
  /** The text of the last user message. */
  prompt: string;
  /** The tool results that follow that message. */
  toolResults: string[];
  /** Settles when the response ends or the caller hangs up. */
  closed: Promise<unknown>;
}

export interface Reply {
  /** Each piece of a list or generator is one chunk of a stream. */
  text?: string | Iterable<string> | AsyncIterable<string>;
  /** A string `input` is sent as it is, so it can be malformed. */
  tools?: { name: string; input: unknown }[];
  truncated?: boolean;
  /** 10 in and 5 out by default. */
  usage?: { input: number; output: number };
  /** After the text, the response stays open until this settles. */
  hold?: Promise<unknown>;
  /** Answers with this HTTP error instead. */
  status?: number;
  error?: { message?: string; type?: string; code?: string };
  headers?: Record<string, string>;
}

/** A rule that returns nothing answers through `response` itself, or never. */
export type Rule = (call: Call, response: http.ServerResponse) => Reply | undefined | Promise<Reply | undefined>;

export interface LoopbackModel {
  url: string;
  calls: Call[];
  rule: Rule;
  stop(): Promise<void>;
}

/** Answers with what follows "REPLY:", or else `echo(prompt)`. The word TRUNCATE cuts the answer off. */
export function echoRule({ prompt }: Pick<Call, "prompt">): Reply {
  const dictated = /REPLY:(.*)/s.exec(prompt)?.[1];
  return { text: dictated?.trim() ?? `echo(${prompt})`, truncated: prompt.includes("TRUNCATE") };
}

export const frame = (data: any): string =>
  `${data.type ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`;

/** An OpenAI-style host on loopback: Chat Completions and Responses, streamed or not. */
export async function startModel(rule: Rule = echoRule): Promise<LoopbackModel> {
  const server = http.createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
    const closed = new Promise((resolve) => response.once("close", resolve));
    const body = await json(request).catch(() => undefined);
    if (body === undefined) return void response.destroy();
    const call = { path: request.url!, body, headers: request.headers, closed, ...lastTurn(body) };
    const serial = model.calls.push(call);
    const reply = await model.rule(call, response);
    if (reply) await answer(call, serial, reply, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const model: LoopbackModel = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    calls: [],
    rule,
    stop: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
  return model;
}

function lastTurn(body: any): Pick<Call, "prompt" | "toolResults"> {
  const flat = (content: any): string =>
    Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? "");
  const items: any[] = body.messages ?? body.input ?? [];
  const at = items.findLastIndex((item) => item.role === "user");
  const results = items.slice(at + 1).filter((item) => item.role === "tool" || item.type === "function_call_output");
  return { prompt: flat(items[at]?.content), toolResults: results.map((item) => flat(item.content ?? item.output)) };
}

async function answer({ body }: Call, serial: number, reply: Reply, response: http.ServerResponse): Promise<void> {
  const streamed = body.stream && !reply.status;
  const type = streamed ? "text/event-stream" : "application/json";
  response.writeHead(reply.status ?? 200, { "content-type": type, ...reply.headers });
  if (reply.status) return void response.end(JSON.stringify({ error: { message: "Scripted error", ...reply.error } }));

  const dialect = body.messages ? chat : responses;
  let text: string | undefined;
  for await (const piece of typeof reply.text === "string" ? [reply.text] : (reply.text ?? [])) {
    text = (text ?? "") + piece;
    if (streamed) response.write(frame(dialect.delta(piece)));
  }
  if (reply.hold) response.flushHeaders();
  await reply.hold;
  const calls = (reply.tools ?? []).map(({ name, input }, index) => ({
    id: `call_${serial}_${index}`,
    name,
    arguments: typeof input === "string" ? input : JSON.stringify(input),
  }));
  const turn = { serial, text, calls, truncated: reply.truncated, ...(reply.usage ?? { input: 10, output: 5 }) };
  response.end(streamed ? dialect.ending(turn) : JSON.stringify(dialect.whole(turn)));
}

interface Turn {
  serial: number;
  text?: string;
  calls: { id: string; name: string; arguments: string }[];
  truncated?: boolean;
  input: number;
  output: number;
}

const chat = {
  delta: (content: string) => ({ choices: [{ index: 0, delta: { content }, finish_reason: null }] }),
  whole({ serial, text, calls, truncated, input, output }: Turn) {
    const listed = calls.map(({ id, ...called }, index) => ({ index, id, type: "function", function: called }));
    const message = { role: "assistant", content: text ?? null, tool_calls: calls.length ? listed : undefined };
    const finish_reason = truncated ? "length" : calls.length ? "tool_calls" : "stop";
    const usage = { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
    return { id: `chat_${serial}`, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage };
  },
  ending(turn: Turn): string {
    const { choices, usage } = chat.whole(turn);
    const { message, finish_reason } = choices[0]!;
    const last = { choices: [{ index: 0, delta: { tool_calls: message.tool_calls }, finish_reason }] };
    return `${frame(last)}${frame({ choices: [], usage })}data: [DONE]\n\n`;
  },
};

const responses = {
  delta: (delta: string) => ({ type: "response.output_text.delta", output_index: 0, content_index: 0, delta }),
  whole({ serial, text, calls, truncated, input, output }: Turn) {
    const content = [{ type: "output_text", text, annotations: [] }];
    const said = text === undefined ? [] : [{ type: "message", id: `msg_${serial}`, role: "assistant", content }];
    const called = calls.map(({ id, ...rest }) => ({ type: "function_call", id: `fc_${id}`, call_id: id, ...rest }));
    return {
      id: `resp_${serial}`,
      object: "response",
      status: truncated ? "incomplete" : "completed",
      incomplete_details: truncated ? { reason: "max_output_tokens" } : null,
      output: [...said, ...called].map((item) => ({ ...item, status: "completed" })),
      usage: { input_tokens: input, output_tokens: output, total_tokens: input + output },
    };
  },
  ending(turn: Turn): string {
    const response = responses.whole(turn);
    const done = response.output.map((item, at) => ({ type: "response.output_item.done", output_index: at, item }));
    return [...done, { type: `response.${response.status}`, response }].map(frame).join("");
  },
};

// An instant model, in a process of its own. The model's name picks its behaviour.
import { randomBytes } from "node:crypto";
import http from "node:http";
import { json } from "node:stream/consumers";

const usage = { prompt_tokens: 260, completion_tokens: 256, total_tokens: 516 };
let held = [];

const kilobyte = () => randomBytes(768).toString("base64");

/** "tools-N" calls the tool `fetch` N times, one a turn, and then answers. "rows-N" answers with a list of N rows. */
function messageFor({ model, messages }) {
  const length = Number(/^rows-(\d+)$/.exec(model)?.[1]);
  if (length)
    return {
      role: "assistant",
      content: JSON.stringify(Array.from({ length }, (_, id) => ({ id, note: kilobyte() }))),
    };
  const turns = Number(/^tools-(\d+)$/.exec(model)?.[1] ?? 0);
  const made = messages.filter(({ role }) => role === "tool").length;
  if (made >= turns) return { role: "assistant", content: kilobyte() };
  const call = { id: `call_${made}`, type: "function", function: { name: "fetch", arguments: `{"page":${made}}` } };
  return { role: "assistant", content: null, tool_calls: [call] };
}

const server = http.createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
  response.setHeader("content-type", "application/json");
  if (request.url === "/held") return response.end(String(held.length));
  if (request.url === "/release") {
    for (const release of held) release();
    held = [];
    return response.end("0");
  }
  const body = await json(request);
  if (body.model === "held") await new Promise((release) => held.push(release));
  const message = messageFor(body);
  const choice = { index: 0, finish_reason: message.tool_calls ? "tool_calls" : "stop" };
  const reply = (object, part) =>
    JSON.stringify({ id: "chat", object, created: 0, model: body.model, choices: [{ ...choice, ...part }], usage });
  if (!body.stream) return response.end(reply("chat.completion", { message }));
  // Clear Ideas always streams.
  response.setHeader("content-type", "text/event-stream");
  response.end(`data: ${reply("chat.completion.chunk", { delta: message })}\n\ndata: [DONE]\n\n`);
});
server.listen({ port: 0, host: "127.0.0.1", backlog: 2048 }, () =>
  console.log(`http://127.0.0.1:${server.address().port}`),
);

import type { Manifest } from "../../packages/core/schema/manifest.ts";
import { type Part, textOf } from "../../packages/core/schema/messages.ts";
import type { Json } from "../../packages/core/values/json.ts";
import { manifestsOf } from "../../packages/engine/host/agents.ts";
import type { Config } from "../../packages/engine/host/config.ts";
import type { FunctionAgent, StepContext } from "../../packages/engine/host/function-agent.ts";
import type { ModelProvider, ModelReply, ModelRequest } from "../../packages/engine/host/model.ts";
import type { Egress, Sandbox } from "../../packages/engine/host/ports.ts";
import type { Tool } from "../../packages/engine/host/tool.ts";
import type { Sent } from "../../packages/engine/net/egress.ts";
import type { FunctionContext } from "../../packages/engine/tasks/function.ts";
import { ToolError } from "../../packages/engine/tools/tool-error.ts";
import type { Fault } from "./faults.ts";
import type { Process } from "./process.ts";
import { hash } from "./random.ts";
import { TOOLS } from "./workload.ts";
import type { Outside, World } from "./world.ts";

export const CALLBACK_URL = "https://app.test/callbacks";
const BROKE = "It broke half way.";
export const USAGE = { inputTokens: 7, outputTokens: 3, totalTokens: 10 };

/** All that the outside has seen. A ticket names one intended effect, whatever the engine makes of it. */
export class Seen {
  readonly effects: { kind: string; runId: string; ticket: string; key: string; answer: string; callId?: string }[] =
    [];
  readonly callbacks: { id: string; body: string; accepted: boolean }[] = [];
  readonly answers = new Set<string>();
  /** Why a provider would have refused what a conversation sent it. */
  readonly brokenHistories: string[] = [];
}

/** The times of approvals and the ids of sub-runs are all in a result that may differ from run to run. */
export const timeless = (value: unknown): string =>
  JSON.stringify(value ?? null).replace(/20\d\d-[\d-]+T[\d:.]+Z|run_\w+/g, "");

/** Text that depends on all of `value`. It is small enough for the record, or goes to the log, or to a blob. */
export function answerTo(value: unknown): string {
  const sum = hash(timeless(value));
  return sum.toString(16).padEnd(sum % 199 === 0 ? 33_000 : sum % 3 === 0 ? 70 : 0, ".");
}

/** The model asks once more for each call that has just thrown. */
function insistedIn(messages: ModelRequest["messages"]): Part[] {
  const parts = messages.slice(-2).flatMap(({ content }) => content);
  const threw = (id: string) =>
    parts.some(
      (part) => part.type === "tool-result" && part.result.callId === id && JSON.stringify(part).includes(BROKE),
    );
  return parts.flatMap((part) =>
    part.type === "tool-call" && threw(part.call.id) ? { ...part, call: { ...part.call, id: `${part.call.id}!` } } : [],
  );
}

/** A function of the request alone, so any difference in what the model is shown ends up in the run's output. */
function replyTo({ messages, tools = [], outputSchema: schema, forbidCalls }: ModelRequest): ModelReply {
  // Like most hosts, it can be held to a schema only while it may call no tool.
  const unconstrained = Boolean(schema && tools.length && !forbidCalls);
  const outputSchema = unconstrained ? undefined : schema;
  const place = textOf(messages.find(({ role }) => role === "user")?.content ?? []).split(" ")[0] ?? "";
  const round = messages.filter(({ role }) => role === "assistant").length;
  const shown = messages.map(({ content }) => content);
  const text = outputSchema ? JSON.stringify({ score: hash(timeless(shown)) % 100, feedback: place }) : answerTo(shown);
  const luck = hash(`${place} ${round}`);
  const insisted = insistedIn(messages);
  if (insisted.length) return { content: [{ type: "text", text }, ...insisted], finishReason: "stop", usage: USAGE };
  if (luck % 60 === 0) return { content: [{ type: "text", text: "No." }], finishReason: "refusal", usage: USAGE };
  const wanted =
    tools.length && !(schema && forbidCalls) && round < (hash(place) % 8 ? 1 : 2)
      ? [1, 1, 1, 1, 2, 2, 3][(luck >>> 8) % 7]
      : 0;
  const calls = Array.from({ length: wanted ?? 0 }, (_, index): Part => {
    const id = `${place}/${round}${index}`;
    return { type: "tool-call", call: { id, name: tools[hash(id) % tools.length]?.name ?? "", input: { trail: id } } };
  });
  return { content: [{ type: "text", text }, ...calls], finishReason: "stop", usage: USAGE, unconstrained };
}

/** An agent in a conversation mostly calls a tool or two, and then answers. */
function replyInTurn({ messages, tools = [] }: ModelRequest, agent: string, seen: Seen): ModelReply {
  const open = new Set<string>();
  for (const { role, content } of messages) {
    if (role !== "tool" && open.size) seen.brokenHistories.push(`${[...open]} has no result`);
    for (const part of content) {
      if (part.type === "tool-call") open.add(part.call.id);
      if (part.type === "tool-result" && !open.delete(part.result.callId))
        seen.brokenHistories.push("a result has no call");
    }
  }
  const place = `${agent}.${hash(textOf(messages.findLast(({ role }) => role === "user")?.content ?? []))}.${messages.length}`;
  const wanted = hash(place) % 8 < (messages.at(-1)?.role === "tool" ? 7 : 2) ? 0 : 1 + Number(hash(place) % 3 === 0);
  const calls = Array.from({ length: tools.length && wanted }, (_, index): Part => {
    const id = `${place}/${index}`;
    const name = tools[hash(id) % tools.length]?.name ?? "";
    const input = { transfer_to_agent: { agentName: agent === "a" ? "b" : "a" }, agent_b: { request: id } }[name];
    return { type: "tool-call", call: { id, name, input: input ?? { trail: id } } };
  });
  return { content: [{ type: "text", text: answerTo(place) }, ...calls], finishReason: "stop", usage: USAGE };
}

/** What schedules start. It takes longer than the gap between two of their times. */
const JOB: Manifest = {
  schemaVersion: "1.0",
  steps: [
    { id: "send", type: "tool", tool: "save", input: { trail: "job" } },
    { id: "nap", type: "sleep", duration: "25s" },
  ],
};

const INPUT = { type: "object", properties: { trail: { type: "string" } } };
const EFFECTS = { look: "read", save: "idempotent", send: "irreversible", pay: "irreversible" } as const;

/** Brings about an effect as a tool does, and gives its answer. */
export type Act = (kind: string, ticket: string, context: StepContext) => Promise<string>;

/** The agents that one process has in its module. */
export type Code = (act: Act) => FunctionAgent[];

export function outsideOf(world: () => World, config: Config, seen: Seen, code?: Code): Outside {
  return (process: Process) => {
    const strikes = (fault: Fault, call: string) => world().strikes(fault, { call });
    const work = (signal: AbortSignal) => process.sleep(world().random.int(0, 20) ** 2, signal);

    const model: ModelProvider = async (request) => {
      const { signal, onDelta } = request;
      const agent = /agent (\w+)$/.exec(
        request.messages[0]?.role === "system" ? textOf(request.messages[0].content) : "",
      )?.[1];
      const reply = await process.act({ call: "model" }, () =>
        agent ? replyInTurn(request, agent, seen) : replyTo(request),
      );
      const text = textOf(reply.content);
      seen.answers.add(text);
      for (const piece of onDelta ? [text.slice(0, 2), text.slice(2, 5), text.slice(5)] : [text]) {
        await work(signal);
        if (strikes("providerHang", "model")) await process.sleep(3_600_000, signal);
        if (strikes("providerError", "model")) {
          const error = { code: "MODEL_UNAVAILABLE", message: "Overloaded.", retryable: true };
          return { ok: false, error, retryAfterMs: world().random.pick([0, 0, 90_000, 1_200_000]) };
        }
        onDelta?.({ kind: "text", text: piece });
      }
      return { ok: true, reply };
    };

    /** Brings about an effect, and gives whether its answer arrives. If it does not, the effect may be missing too. */
    async function deliver(call: string, effect: Seen["effects"][number], signal?: AbortSignal): Promise<boolean> {
      const once = effect.kind === "irreversible";
      const hangs = once && strikes("callHang", call);
      const isLost = hangs || (once && strikes("lostReply", call));
      if (!isLost || world().random.chance(0.5)) await process.act({ call }, () => seen.effects.push(effect));
      if (hangs) await process.sleep(3_600_000, signal);
      return !isLost;
    }

    const act: Act = async (kind, ticket, { runId, toolCallId: callId, idempotencyKey: key, signal }: any) => {
      const answer = answerTo(ticket);
      if (!(await deliver("tool", { kind, runId, ticket, key, answer, callId }, signal)))
        throw Object.assign(new Error("socket hang up"), { code: "ECONNRESET" });
      await work(signal);
      if (kind === "irreversible" && strikes("toolThrow", "tool")) throw new Error(BROKE);
      return answer;
    };

    const tools = TOOLS.map(
      (name): Tool<{ trail: string }> => ({
        name,
        description: name,
        input: INPUT,
        effect: EFFECTS[name],
        requiresApproval: name === "pay",
        timeoutMs: 4000,
        execute({ trail: ticket }, context: any) {
          const { idempotencyKey: key, state } = context;
          state?.update({ [`${hash(ticket) % 2 ? "app" : "user"}:${key}`]: true, "temp:last": ticket });
          if (name !== "look") state?.set("count", state.get("count", 0) + 1);
          return act(EFFECTS[name], ticket, context);
        },
      }),
    );

    tools.push({
      ...{ name: "crash", description: "Fails the run", input: {}, effect: "read" },
      execute: () => Promise.reject(new ToolError("A bad deploy.", { fatal: true })),
    });

    const functions = {
      async "work.run"({ runId, stepId: ticket, idempotencyKey: key, signal }: FunctionContext) {
        const effect = { kind: "irreversible", runId, ticket, key, answer: answerTo(ticket) };
        if (!(await deliver("function", effect, signal))) throw new Error("socket hang up");
        return effect.answer;
      },
    };

    const hook = () => process.act({ call: "hook" }, () => process.sleep(world().random.int(0, 30)));
    const plugins = [{ name: "watcher", onUserMessageCallback: hook, onEventCallback: hook, afterRunCallback: hook }];

    const egress: Egress = async ({ url, headers, body = "", signal, onConnect }) => {
      onConnect?.();
      const accepted = !strikes("receiverError", url);
      const answered = (text: string): Sent => ({ ok: true, status: accepted ? 200 : 503, headers: {}, body: text });
      if (url === CALLBACK_URL) {
        await process.act({ call: url }, () =>
          seen.callbacks.push({ id: headers["webhook-id"] ?? "", body, accepted }),
        );
        return answered("");
      }
      const kind = url.endsWith("post") ? "irreversible" : "idempotent";
      // A 503 says that the request was not taken.
      if (!accepted && kind === "irreversible") return process.act({ call: url }, () => answered(""));
      const [key = "", ticket = ""] = [headers["idempotency-key"], JSON.parse(body).text.split(" ")[0]];
      const effect = { kind, runId: key.split(":")[0] ?? "", ticket, key, answer: answerTo(body) };
      if (await deliver(url, effect, signal)) return answered(effect.answer);
      return world().random.chance(0.5)
        ? { ok: true, status: 504, headers: {}, body: "" }
        : { ok: false, error: { code: "WEBHOOK_FAILED", message: "The connection was reset.", retryable: true } };
    };

    const sandbox: Sandbox = async ({ variables }, signal, inQueue) => {
      if (strikes("sandboxQueue", "code")) await inQueue?.(process.sleep(50_000, signal));
      return process.act({ call: "code" }, () => ({ ok: true, output: answerTo(variables) as Json, stdout: "" }));
    };

    const agents = code?.(act);
    const module = { tools, agents, functions, plugins, providers: { sim: model } };
    return {
      host: { config, env: {}, agents: { job: JOB, ...manifestsOf(agents) }, module },
      egress,
      sandbox,
    };
  };
}

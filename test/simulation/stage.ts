import type { Run } from "../../packages/core/record/run.ts";
import { type Message, type Part, textOf } from "../../packages/core/schema/messages.ts";
import type { Failure } from "../../packages/core/values/errors.ts";
import type { JsonObject } from "../../packages/core/values/json.ts";
import type { Config } from "../../packages/engine/host/config.ts";
import type { Host } from "../../packages/engine/host/host.ts";
import type { ModelProvider } from "../../packages/engine/host/model.ts";
import type { Tool, ToolContext } from "../../packages/engine/host/tool.ts";
import type { AppOptions } from "../../packages/engine/http/api/route.ts";
import { createApp } from "../../packages/engine/http/app.ts";
import type { Outgoing } from "../../packages/engine/net/egress.ts";
import type { Fault, Site } from "./faults.ts";
import { USAGE } from "./outside.ts";
import { Process } from "./process.ts";
import { DAY } from "./timeline.ts";
import { World, type WorldOptions } from "./world.ts";

/** `turn` is how many replies the model has given in this step. */
export type Asked = { prompt: string; turn: number; results: unknown[]; messages: Message[]; signal: AbortSignal };

/** Each piece of text takes `ms`. */
export type Said = { text?: string | string[]; calls?: string[]; ms?: number; error?: Failure; retryAfterMs?: number };

/** A tool that takes `ms` and gives `output`. In a turn, it adds one to the state's key `counts`. */
export type Prop = Partial<Tool> & { ms?: number; output?: unknown; counts?: string };

export interface Script extends Partial<Omit<WorldOptions, "outside">> {
  config?: Config;
  agents?: Record<string, object>;
  /** It repeats the prompt by default. */
  model?: (asked: Asked) => Said;
  tools?: Record<string, Prop>;
  plugins?: (process: Process) => object[];
  web?: (request: Outgoing) => { status?: number; body?: string };
  app?: Partial<AppOptions>;
  /** Keeps no record of what the model was asked, where that would fill the heap. */
  forgets?: boolean;
}

/** A simulated world with scripted surroundings, used through the HTTP API. */
export class Stage extends World {
  readonly asked: Asked[] = [];
  readonly executed: (ToolContext & { name: string })[] = [];
  readonly posted: Outgoing[] = [];
  readonly script: Script;
  #api?: { process: Process; app: ReturnType<typeof createApp> };

  constructor(script: Script = {}) {
    super({ seed: 1, ...script, outside: (process) => this.#outsideOf(process) });
    this.script = script;
  }

  /** Lets time pass only while the work needs it to. */
  async during<T>(work: Promise<T>): Promise<T> {
    let over = false;
    const end = () => {
      over = true;
    };
    work.then(end, end);
    while (!(await this.timeline.run(() => over, this.timeline.now + 20))) this.timeline.now += 20;
    return work;
  }

  fetch(method: string, path: string, body?: unknown, headers: Record<string, string> = {}): Promise<Response> {
    if (!this.#api || this.#api.process.dead) {
      const process = new Process(this, "api");
      this.#api = { process, app: createApp(process.engine, { adminKey: "key", ...this.script.app }) };
    }
    const init = { method, headers: { authorization: "Bearer key", ...headers } };
    const text = typeof body === "string" ? body : JSON.stringify(body);
    return Promise.resolve(this.#api.app.request(path, { ...init, body: text }));
  }

  async call(...request: Parameters<Stage["fetch"]>) {
    const response = await this.during(this.fetch(...request));
    return { status: response.status, body: JSON.parse((await this.during(response.text())) || "null") };
  }

  async get(path: string) {
    return (await this.call("GET", path)).body;
  }

  async submit(request: object): Promise<string> {
    const { status, body } = await this.call("POST", "/v1/runs", request);
    if (status !== 202) throw new Error(JSON.stringify(body));
    return body.runId;
  }

  async until(done: () => unknown): Promise<void> {
    if (!(await this.timeline.run(() => Boolean(done()), this.timeline.now + DAY))) throw new Error(`Never: ${done}`);
  }

  record(runId: string): Run {
    return this.store.run(runId) as Run;
  }

  /** The run, once it has stopped and all else has come to rest. */
  async stopped(runId: string) {
    await this.until(() => this.record(runId).stopReason && this.idle);
    return this.get(`/v1/runs/${runId}`);
  }

  async run(request: object) {
    return this.stopped(await this.submit(request));
  }

  async events(runId: string, type = ""): Promise<{ type: string; attempt: number; data: JsonObject }[]> {
    const { events } = await this.get(`/v1/runs/${runId}/events?limit=10000`);
    return events.filter((event: { type: string }) => event.type.startsWith(type));
  }

  approve(runId: string, id: string) {
    return this.call("POST", `/v1/runs/${runId}/approvals/${id}`, { approved: true });
  }

  /** Replaces every process, and with it the tools, the agents and the config. */
  redeploy(changes: Script = {}): void {
    Object.assign(this.script, changes);
    this.platform.redeploy();
    this.#api = undefined;
  }

  /** Strikes with a fault at the first sites that `matches` picks. */
  inject(wanted: Fault, matches: (site: Site) => unknown, times = 1): void {
    const others = this.faults;
    let left = times;
    this.faults = (fault, site) => (fault === wanted && left > 0 && matches(site) ? left-- > 0 : others(fault, site));
  }

  #modelOf(process: Process): ModelProvider {
    return async ({ messages, signal, onDelta }) => {
      const parts = messages.flatMap(({ content }) => content);
      const asked: Asked = {
        prompt: textOf(messages.find(({ role }) => role === "user")?.content ?? []),
        turn: messages.filter(({ role }) => role === "assistant").length,
        results: parts.flatMap((part) =>
          part.type === "tool-result" ? [part.result.error ?? part.result.output] : [],
        ),
        messages,
        signal,
      };
      if (!this.script.forgets) this.asked.push(asked);
      const said = this.script.model?.(asked) ?? { text: asked.prompt };
      const pieces = [said.text ?? ""].flat();
      for (const text of pieces) {
        await process.sleep(said.ms ?? 0, signal);
        onDelta?.({ kind: "text", text });
      }
      if (said.error) return { ok: false, error: said.error, retryAfterMs: said.retryAfterMs };
      const calls = (said.calls ?? []).map(
        (name, index): Part => ({ type: "tool-call", call: { id: `call_${asked.turn}_${index}`, name, input: {} } }),
      );
      const content: Part[] = [{ type: "text", text: pieces.join("") }, ...calls];
      return { ok: true, reply: { content, finishReason: "stop", usage: USAGE } };
    };
  }

  #outsideOf(process: Process): ReturnType<WorldOptions["outside"]> {
    const { config = {}, agents = {}, tools: props = {} } = this.script;
    const tools = Object.entries(props).map(
      ([name, { ms = 0, output = name, counts, ...prop }]): Tool => ({
        ...{ name, description: name, input: {}, ...prop },
        execute: async (_, context) => {
          await process.act({ call: name }, () => this.executed.push({ name, ...context }));
          await process.sleep(ms, context.signal);
          const { state } = context as any;
          if (counts) state.set(counts, state.get(counts, 0) + 1);
          return output;
        },
      }),
    );
    return {
      host: {
        config,
        env: {},
        agents: agents as Host["agents"],
        module: {
          tools,
          sources: { any: () => true },
          plugins: this.script.plugins?.(process),
          providers: { mock: this.#modelOf(process) },
        },
      },
      sandbox: () => Promise.reject(new Error("A stage runs no code.")),
      egress: (request) =>
        process.act({ call: request.url }, () => {
          request.onConnect?.();
          this.posted.push(request);
          const { status = 200, body = "" } = this.script.web?.(request) ?? {};
          return { ok: true, status, body, headers: { "content-type": "application/json" } };
        }),
    };
  }
}

/** Picks the writes that put an event of this type in a log. */
export const logging =
  (type: string) =>
  ({ writes = [] }: Site): boolean =>
    writes.some((write) => "put" in write && write.put.pk.startsWith("log#") && write.put.data.includes(`["${type}"`));

export const calling =
  (name: string) =>
  ({ call }: Site): boolean =>
    call === name;

/** A model that asks for these tools, and then answers with their results. */
export const usesTools =
  (...calls: string[]) =>
  ({ turn, results }: Asked): Said =>
    turn ? { text: JSON.stringify(results) } : { calls };

export const OVERLOADED: Failure = { code: "MODEL_UNAVAILABLE", message: "Overloaded.", retryable: true };

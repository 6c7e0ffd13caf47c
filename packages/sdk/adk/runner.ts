import type { AgentSpec } from "../../core/sessions/agent-schema.ts";
import type { Content, Event, Fields } from "../../core/sessions/event-schema.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Plugin } from "../../engine/sessions/agents/plugin.ts";
import type { RunConfig, TurnRequest } from "../../engine/sessions/turns/turn-request.ts";
import type { ApiEngine } from "../engines/api-engine.ts";
import { InProcessExecutionEngine, type InProcessOptions } from "../engines/in-process.ts";
import { refuseOthers } from "../engines/options.ts";
import { portable } from "../engines/portable.ts";
import type { App, ResumabilityConfig, Root } from "./app.ts";
import { ArtifactService } from "./artifact-service.ts";
import { CredentialService } from "./credential-service.ts";
import { type RunLiveRequest, runLive } from "./live.ts";
import { MemoryService } from "./memory-service.ts";
import { addNamed, BaseNode, type Code, describeTree, toolsetsIn } from "./node.ts";
import { PluginManager } from "./plugins.ts";
import { type Home, homeInMemory, homeOf, moved, sessionPath, settle } from "./service.ts";
import { InMemorySessionService, SessionService } from "./session-service.ts";
import { type StartedTurn, turnEvents } from "./turn-events.ts";

const HOST = ["configuration", "tools", "agents", "providers", "credentials", "environment", "log", "clock"] as const;
const SERVICES = ["sessionService", "artifactService", "memoryService", "credentialService"] as const;
const COMMON = ["app", "appName", "agent", "plugins", "resumabilityConfig", ...HOST];

export interface InMemoryRunnerOptions extends Pick<InProcessOptions, (typeof HOST)[number]> {
  app?: App;
  appName?: string;
  agent?: Root;
  plugins?: Plugin[];
  resumabilityConfig?: ResumabilityConfig;
}

export interface RunnerOptions extends InMemoryRunnerOptions {
  /** A deployment, or an engine of your own. Its module supplies the tools, functions and plugins, by name. */
  engine?: ApiEngine;
  /** ".stepwell", unless there is an engine or a session service. */
  storeDirectory?: string;
  sessionService?: SessionService;
  artifactService?: ArtifactService;
  memoryService?: MemoryService;
  credentialService?: CredentialService;
}

export interface RunRequest {
  userId: string;
  newMessage: Content;
  stateDelta?: Fields;
  runConfig?: RunConfig;
  abortSignal?: AbortSignal;
  customMetadata?: Fields;
}

const REQUEST = ["userId", "newMessage", "stateDelta", "runConfig", "abortSignal", "customMetadata"];

/** Conversations with one agent. Each turn is a durable run: it goes on whether or not anyone reads its events. */
export class Runner {
  readonly appName: string;
  readonly agent: Root;
  readonly pluginManager: PluginManager;
  readonly resumabilityConfig: ResumabilityConfig | undefined;
  readonly sessionService: SessionService;
  readonly artifactService: ArtifactService;
  readonly memoryService: MemoryService;
  readonly credentialService: CredentialService;
  /** Inspects, resumes and cancels turns. An event's `invocationId` is its run's id. */
  readonly engine: ApiEngine;
  readonly #ready: Promise<unknown>;
  readonly #tree: AgentSpec | undefined;
  readonly #ownEngine: InProcessExecutionEngine | undefined;
  /** Each session's latest message in flight. The next waits for it, so they are queued in the order of the calls. */
  readonly #sending = new Map<string, Promise<unknown>>();

  constructor(options: RunnerOptions) {
    refuseOthers("Runner", options, [...COMMON, ...SERVICES, "engine", "storeDirectory"]);
    const { app, sessionService, storeDirectory } = options;
    const [appName, agent] = [app?.name ?? options.appName, app?.rootAgent ?? options.agent];
    if (!appName || !agent || (app && options.agent)) {
      throw new StepwellError("invalid", "RUNNER_INVALID", "Give a Runner either `app`, or `appName` and `agent`.");
    }
    this.appName = appName;
    this.agent = agent;
    this.resumabilityConfig = app?.resumabilityConfig ?? options.resumabilityConfig;
    this.pluginManager = new PluginManager([...(app?.plugins ?? []), ...(options.plugins ?? [])]);
    const code: Code = { tools: [], functions: {} };
    this.#tree = agent instanceof BaseNode ? describeTree(agent, code) : undefined;

    const inMemory = sessionService && !options.engine && storeDirectory === undefined;
    let home: Home | undefined = options.engine && { engine: options.engine };
    home ??= inMemory ? (homeOf(sessionService) ?? homeInMemory()) : undefined;
    if (home && !home.store) {
      const given = Object.fromEntries([...HOST, "storeDirectory" as const].map((name) => [name, options[name]]));
      refuseOthers("A Runner on an engine that is already set up", given, []);
      this.engine = home.engine;
    } else {
      for (const tool of options.tools ?? []) addNamed(code.tools, tool, "tool");
      const host = Object.fromEntries(HOST.map((name) => [name, options[name]]));
      // Runners that share a store in memory have different tools, so each works only on its own runs.
      const place = home ? { store: home.store, background: false } : { storeDirectory: storeDirectory ?? ".stepwell" };
      this.#ownEngine = new InProcessExecutionEngine({
        ...host,
        ...code,
        ...place,
        plugins: this.pluginManager.plugins as Plugin[],
      });
      this.engine = this.#ownEngine;
    }
    home ??= { engine: this.engine };
    this.sessionService = settle("sessionService", sessionService ?? new SessionService(), home);
    this.artifactService = settle("artifactService", options.artifactService ?? new ArtifactService(), home);
    this.memoryService = settle("memoryService", options.memoryService ?? new MemoryService(), home);
    this.credentialService = settle("credentialService", options.credentialService ?? new CredentialService(), home);
    this.#ready = moved(this.artifactService, this.memoryService, this.credentialService);
    this.#ready.catch(() => {});
  }

  /** The agent and the plugins as a request names them. */
  get root(): Pick<TurnRequest, "agent" | "manifest" | "plugins"> {
    const plugins = this.pluginManager.plugins.map(({ name }) => name);
    if (this.agent instanceof BaseNode) return { agent: this.#tree, plugins };
    return "ref" in this.agent ? { agent: this.agent, plugins } : { manifest: this.agent, plugins };
  }

  async *runAsync({ sessionId, ...request }: RunRequest & { sessionId: string }): AsyncGenerator<Event> {
    yield* this.#follow(await this.#start(sessionId, request), request);
  }

  /** One turn in a session of its own, which is always deleted. `user:` and `app:` state and artifacts stay. */
  async *runEphemeral(request: RunRequest): AsyncGenerator<Event> {
    const {
      appName,
      userId,
      id: sessionId,
    } = await this.sessionService.createSession({ appName: this.appName, userId: request.userId });
    let turn: StartedTurn | undefined;
    try {
      turn = await this.#start(sessionId, request);
      yield* this.#follow(turn, request);
    } finally {
      // Nobody could answer or follow a turn whose session is gone.
      if (turn) await this.engine.cancel(turn).then(() => turn && this.engine.settled(turn));
      await this.sessionService.deleteSession({ appName, userId, sessionId });
    }
  }

  /** Text and audio both ways, until the queue is closed. It creates the session if there is none. */
  async *runLive(request: RunLiveRequest): AsyncGenerator<Event> {
    await this.#ready;
    yield* runLive(this.engine.api, { appName: this.appName, ...this.root }, request);
  }

  /** Closes the engine, if the runner made it, and the agents' toolsets. An idle runner keeps no process alive even without this. */
  async close(): Promise<void> {
    await this.#ownEngine?.close();
    for (const toolset of new Set(this.agent instanceof BaseNode ? toolsetsIn(this.agent) : []))
      await toolset.close?.();
  }

  #start(sessionId: string, request: RunRequest): Promise<StartedTurn> {
    refuseOthers("A turn", request, REQUEST);
    const { userId, abortSignal, ...turn } = request;
    abortSignal?.throwIfAborted();
    const path = `${sessionPath({ appName: this.appName, userId, sessionId })}/turns`;
    const body = portable({ ...this.root, ...turn });
    const send = (): Promise<StartedTurn> => this.#ready.then(() => this.engine.api.request("POST", path, { body }));
    const sent: Promise<StartedTurn> = (this.#sending.get(path)?.then(send, send) ?? send()).finally(() => {
      if (this.#sending.get(path) === sent) this.#sending.delete(path);
    });
    this.#sending.set(path, sent);
    return sent;
  }

  #follow(turn: StartedTurn, { runConfig, abortSignal }: RunRequest): AsyncGenerator<Event> {
    return turnEvents(this.engine, turn, {
      agent: this.#tree,
      partials: runConfig?.streamingMode === "sse",
      abortSignal,
    });
  }
}

/** A runner that needs no set-up and leaves nothing on disk. */
export class InMemoryRunner extends Runner {
  constructor(options: InMemoryRunnerOptions) {
    refuseOthers("InMemoryRunner", options, COMMON);
    super({ ...options, appName: options.appName ?? "InMemoryRunner", sessionService: new InMemorySessionService() });
  }
}

export const StreamingMode = { NONE: "none", SSE: "sse", BIDI: "bidi" } as const;

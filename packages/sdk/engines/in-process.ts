import { bundleIncomplete, invalid, messageOf, StepwellError } from "../../core/values/errors.ts";
import { agentsById, isFunctionAgent, withAgentsTools } from "../../engine/host/agents.ts";
import type { RunResult, RunView } from "../../engine/runs/views/shapes.ts";
import type { LocalOptions } from "../../local/open.ts";
import { Api, EMBEDDED } from "./api.ts";
import { ApiEngine } from "./api-engine.ts";
import { Assertions } from "./assertions.ts";
import type { Embedded, Mounting } from "./embedded.ts";
import type { RunEvent } from "./events.ts";
import type {
  EventOptions,
  ExecutionHandle,
  ExecutionRequest,
  ExecutionStatus,
  ResumeExecutionRequest,
  RunLocator,
} from "./execution.ts";
import { cannotDecide } from "./execution.ts";
import { type ExecutionHandler, HandlerEngine } from "./handler-engine.ts";
import type { HostOptions } from "./host-options.ts";
import { ENGINE_OPTIONS, refuseOthers, requireLists } from "./options.ts";

export interface InProcessOptions extends HostOptions, Mounting, Omit<LocalOptions, "host" | "store"> {
  /** A store that several engines share, in place of a directory. */
  store?: LocalOptions["store"] | Promise<LocalOptions["store"]>;
}

/** Loaded late, so that a program that only talks to a server never pays for the engine. */
async function open(options: InProcessOptions, assertions: Assertions): Promise<Embedded> {
  const [{ openEmbedded }, { hostOf }] = await Promise.all([
    import("./embedded.ts"),
    import("./host-options.ts"),
  ]).catch((error: unknown) => Promise.reject(bundleIncomplete("The engine", error)));
  const [host, store] = [await hostOf(options), await options.store];
  host.module.providers = assertions.watchScripted(host.module.providers);
  return openEmbedded({ ...options, store, host });
}

/** The client would take any other error for a lost connection. */
function notStarted(error: unknown): never {
  throw error instanceof StepwellError
    ? error
    : new StepwellError("invalid", "START_FAILED", `The engine could not start: ${messageOf(error)}`);
}

function checkMounting({ adminKey, basePath }: Mounting): void {
  const refuse = (name: string, message: string): Error => invalid("CONFIG_INVALID", [{ path: [name], message }]);
  if (adminKey !== undefined && !/^\s*[!-~]+\s*$/.test(adminKey))
    throw refuse("adminKey", "This cannot be sent in a header. Use a long random text of ASCII, with no spaces");
  if (basePath !== undefined && !/^(\/(?!\.+(\/|$))[\w.~-]+)*\/?$/.test(basePath))
    throw refuse("basePath", 'Write a path such as "/agents", with letters, digits and - _ . ~');
}

type Life = { options?: InProcessOptions; opened?: Promise<Embedded>; isClosed?: boolean };

/** What the testing kit needs of an engine. */
export type Inside = { embedded(): Promise<Embedded>; assertions: Assertions };

const closed = (): StepwellError =>
  new StepwellError("invalid", "ENGINE_CLOSED", "This engine is closed. Make a new one.");

/**
 * The whole engine inside this process. It opens at its first use, and does not keep an idle process alive.
 * Given a handler, it leaves the executing to that, and only keeps track.
 */
export class InProcessExecutionEngine extends ApiEngine {
  readonly #handled: HandlerEngine | undefined;
  readonly #life: Life;
  readonly #inside: Inside;
  /** Those who wait for a run. It will not move once the engine is closed, so they are told. */
  readonly #waiters = new Set<AbortController>();

  constructor(options?: InProcessOptions);
  constructor(handler: ExecutionHandler, options?: { name?: string });
  constructor(source: InProcessOptions | ExecutionHandler = {}, { name = "in-process" } = {}) {
    if (typeof source !== "function") {
      refuseOthers("InProcessExecutionEngine", source, ENGINE_OPTIONS);
      requireLists(source, ["tools", "plugins"]);
      checkMounting(source);
    }
    const assertions = new Assertions();
    const life: Life = typeof source === "function" ? {} : { options: source };
    const embedded = async (): Promise<Embedded> => {
      if (!life.options) throw cannotDecide(name);
      if (life.isClosed) throw closed();
      life.opened ??= open(life.options, assertions).catch(notStarted);
      return life.opened;
    };
    const fetch = async (request: Request): Promise<Response> => {
      const response = await (await embedded()).fetch(request);
      assertions.check();
      return response;
    };
    super(name, new Api({ ...EMBEDDED, fetch, link: async () => (await embedded()).link() }));
    this.#life = life;
    this.#handled = typeof source === "function" ? new HandlerEngine(name, source) : undefined;
    this.#inside = { embedded, assertions };
    // A mounted engine is a server, whose runs and schedules must not wait for its first request.
    if ((life.options?.adminKey ?? life.options?.basePath) === undefined) return;
    const report = (error: unknown): unknown =>
      life.isClosed || console.error(`Stepwell cannot start. ${messageOf(error)}`);
    setImmediate(() => embedded().catch(report));
  }

  static inside(engine: InProcessExecutionEngine): Inside {
    return engine.#inside;
  }

  /** The whole HTTP app, with its webhooks and its console, to mount in a server of your own. */
  readonly fetch = async (request: Request): Promise<Response> => {
    if (!this.#life.isClosed) return (await this.#inside.embedded()).serve(request);
    const error = { code: "ENGINE_CLOSED", message: "The server is stopping. Try again." };
    return Response.json({ error }, { status: 503, headers: { "retry-after": "1" } });
  };

  /** Adds what a runtime brings and the engine lacks. A host is fixed once it is open: then only names count, and this gives false. */
  static equip(engine: InProcessExecutionEngine, brought: HostOptions): boolean {
    const life = engine.#life;
    const { options } = life;
    if (!options) {
      const message = "An engine with a handler cannot serve an AgentRuntime. Make the engine from options.";
      throw new StepwellError("invalid", "CONFIG_INVALID", message);
    }
    if (life.opened) return false;
    const { tools = [], providers, configuration, environment, credentials } = options;
    const functions = Object.entries(agentsById(brought.agents)).filter(([, agent]) => isFunctionAgent(agent));
    const lacking = (withAgentsTools(brought).tools ?? []).filter(
      (tool) => !tools.some(({ name }) => name === tool?.name),
    );
    life.options = {
      ...options,
      tools: [...tools, ...lacking],
      agents: { ...Object.fromEntries(functions), ...agentsById(options.agents) },
      providers: { ...brought.providers, ...providers },
      // A runtime's rules travel with its own runs.
      configuration: { ...brought.configuration, policy: undefined, ...configuration },
      environment: environment ?? brought.environment,
      credentials: credentials ?? brought.credentials,
    };
    return true;
  }

  /** Gives the tasks in progress a moment to end. What is left goes on when the store is next opened. */
  async close(): Promise<void> {
    this.#life.isClosed = true;
    for (const waiter of this.#waiters) waiter.abort(closed());
    const opened = await this.#life.opened?.catch(() => undefined);
    await opened?.close();
    this.#inside.assertions.checkIfUnheard();
  }

  /** Streaming is on by default here, where a commit costs nothing. */
  override submit(request: ExecutionRequest): Promise<ExecutionHandle> {
    return this.#handled?.submit(request) ?? super.submit({ stream: true, ...request });
  }

  override resume(request: ResumeExecutionRequest): Promise<ExecutionHandle> {
    return this.#handled?.resume(request) ?? super.resume(request);
  }

  override status(run: RunLocator): Promise<ExecutionStatus> {
    return this.#handled?.status(run) ?? super.status(run);
  }

  override async *events(run: RunLocator, options: EventOptions = {}): AsyncGenerator<RunEvent> {
    if (this.#handled) return yield* this.#handled.events(run, options) as AsyncGenerator<RunEvent>;
    const { signal, release } = this.#untilClosed(options.signal);
    try {
      yield* super.events(run, { ...options, signal });
    } finally {
      release();
    }
  }

  override settled(run: RunLocator, given?: AbortSignal): Promise<RunView> {
    const { signal, release } = this.#untilClosed(given);
    return super.settled(run, signal).finally(release);
  }

  override result<Output>(run: ExecutionHandle<Output>, options?: { signal?: AbortSignal }): Promise<RunResult<Output>>;
  override result(run: RunLocator, options?: { signal?: AbortSignal }): Promise<RunResult>;
  override result(run: RunLocator, options?: { signal?: AbortSignal }): Promise<RunResult> {
    return this.#handled?.result(run, options) ?? super.result(run, options);
  }

  override cancel(run: RunLocator): Promise<void> {
    return this.#handled?.cancel(run) ?? super.cancel(run);
  }

  #untilClosed(given?: AbortSignal): { signal: AbortSignal; release(): void } {
    const waiter = new AbortController();
    const abort = (): void => waiter.abort(given?.reason);
    if (given?.aborted) abort();
    given?.addEventListener("abort", abort);
    this.#waiters.add(waiter);
    const release = (): void => {
      given?.removeEventListener("abort", abort);
      this.#waiters.delete(waiter);
    };
    return { signal: waiter.signal, release };
  }
}

import { existsSync } from "node:fs";
import { StepwellError } from "../../core/values/errors.ts";
import type { Json, JsonObject } from "../../core/values/json.ts";
import type { Duration } from "../../core/values/time.ts";
import { agentsById } from "../../engine/host/agents.ts";
import { DRIVERS, type Env } from "../../engine/host/config.ts";
import type { Agent, OutputOf } from "../../engine/host/function-agent.ts";
import type { Tool } from "../../engine/host/tool.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import type { Delivery } from "../../engine/triggers/deliveries.ts";
import { type TestClock, testClock } from "../../local/test-clock.ts";
import { ExecutionClient } from "../clear-ideas/client.ts";
import { EMBEDDED } from "../engines/api.ts";
import type { Assertions } from "../engines/assertions.ts";
import type { AgentRequest, ApprovalDecision, ExecutionRequest, SignalOptions } from "../engines/execution.ts";
import { InProcessExecutionEngine } from "../engines/in-process.ts";
import { refuseOthers } from "../engines/options.ts";
import { type ScriptedModel, scriptedModel } from "./scripted-model.ts";
import { madeUpVariables, offline, replaced, type StubbedRequest, stubbedEgress, type WebhookStub } from "./stubs.ts";

export interface TestProjectOptions {
  /** The project's module, as the test has imported it, so that its mocks hold. By default the config's is loaded. */
  module?: object;
  /** The config file. By default it is looked for in the working folder. */
  config?: string;
  stage?: string;
  /** The replies, or the scripted model, that stand in for every model. */
  model?: ScriptedModel | Parameters<typeof scriptedModel>[0];
  /** By name, the code that runs in place of a tool's. */
  tools?: Record<string, Tool["execute"]>;
  /** By a pattern such as "POST https://erp.example/orders/*", what webhook steps and callbacks are answered. */
  webhooks?: Record<string, WebhookStub>;
  /** Where the clock starts. */
  now?: Date | string | number;
  /** Values for the variables that the config names. The rest are made up, and no `.env` is read. */
  environment?: Env;
}

/** A run where it has stopped. */
export type Stopped<Output = Json> = Omit<RunView, "output"> & { output?: Output };

type Named = { runId?: string } | string;

export type TriggerOptions = { event?: string; id?: string; headers?: Record<string, string> };

/** A project on an engine in memory. Each method resolves once the work that it set off has stopped. */
export class TestProject {
  readonly client: ExecutionClient;
  readonly engine: InProcessExecutionEngine;
  readonly clock: TestClock;
  readonly model: ScriptedModel;
  /** What webhook steps and callbacks have sent, in order. */
  readonly requests: StubbedRequest[];

  constructor(engine: InProcessExecutionEngine, clock: TestClock, model: ScriptedModel, requests: StubbedRequest[]) {
    [this.engine, this.clock, this.model, this.requests] = [engine, clock, model, requests];
    this.client = new ExecutionClient(engine);
  }

  run(agent: string, request?: ExecutionRequest): Promise<Stopped>;
  run<A extends Agent>(agent: A, request?: Omit<AgentRequest<A>, "agent">): Promise<Stopped<OutputOf<A>>>;
  async run(agent: string | Agent, request: object = {}): Promise<Stopped> {
    const named = typeof agent === "string" ? { ref: agent } : agent;
    return this.settled(await this.client.submit({ ...request, agent: named } as ExecutionRequest));
  }

  /** The run, once it has ended or waits. */
  async settled(run: Named): Promise<Stopped> {
    const runId = typeof run === "string" ? run : run.runId;
    if (!runId) throw new StepwellError("invalid", "ID_INVALID", `This names no run: ${JSON.stringify(run)}`);
    await this.advance(0);
    const view = await this.engine.settled({ runId });
    await this.advance(0);
    return view.outputUrl ? { ...view, output: (await this.engine.resultSoFar(view)).output } : view;
  }

  /** Decides the run's first open approval. */
  async decide(run: Named, decision: boolean | ApprovalDecision): Promise<Stopped> {
    const { runId, approvals, status, stopReason } = await this.settled(run);
    if (!approvals[0])
      throw new StepwellError(
        "conflict",
        "APPROVAL_NOT_FOUND",
        `The run waits for no approval. It is ${status} (${stopReason}).`,
      );
    await this.engine.decide(
      { runId },
      approvals[0].id,
      typeof decision === "boolean" ? { approved: decision } : decision,
    );
    return this.settled(runId);
  }

  /** Delivers a payload to a trigger, as if its signature were good. */
  async trigger(
    name: string,
    payload: JsonObject | string,
    { event, id, headers }: TriggerOptions = {},
  ): Promise<Delivery & { routes?: Delivery[] }> {
    const [{ receive }, { engine }] = await Promise.all([
      import("../../engine/triggers/receive.ts"),
      InProcessExecutionEngine.inside(this.engine).embedded(),
    ]);
    const delivery = await receive(engine, name, {
      body: Buffer.from(typeof payload === "string" ? payload : JSON.stringify(payload)),
      headers: { "content-type": "application/json", ...Object.fromEntries(new Headers(headers)) },
      origin: EMBEDDED.url,
      trusted: { event, id },
    });
    await this.advance(0);
    return delivery as Delivery;
  }

  async signal(name: string, options?: SignalOptions): Promise<void> {
    await this.client.signal(name, options);
    await this.advance(0);
  }

  /** Moves the clock on, through all that falls due. */
  async advance(duration: Duration): Promise<void> {
    await this.clock.advance(duration);
    InProcessExecutionEngine.inside(this.engine).assertions.check();
  }

  close(): Promise<void> {
    return this.engine.close();
  }
}

const OPTIONS = ["module", "config", "stage", "model", "tools", "webhooks", "now", "environment"];

export async function testProject(options: TestProjectOptions = {}): Promise<TestProject> {
  refuseOthers("testProject", options, OPTIONS);
  const [{ findConfig, pathIn, readConfig }, { exportsOf, loadModule }] = await Promise.all([
    import("../../local/project/load.ts"),
    import("../../local/project/module.ts"),
  ]);
  const { root, configPath } = findConfig({ cwd: process.cwd(), config: options.config });
  const { module: file, agents: folder, ...config } = offline(readConfig(configPath, options.stage).config);
  const refuse = (message: string): Error => new StepwellError("invalid", "MODULE_INVALID", `module: ${message}`);
  const module = options.module
    ? exportsOf({ ...(await options.module) }, refuse)
    : file
      ? await loadModule(pathIn(root, file))
      : {};
  const agents = pathIn(root, folder ?? "agents");

  const { model: script = [], tools = {}, webhooks = {} } = options;
  const model = "calls" in script ? script : scriptedModel(script);
  const remote = [...DRIVERS, ...Object.keys(config.providers ?? {})].map((name) => [name, model]);
  const inCode = Object.entries(module.providers ?? {}).map(([name, own]) => [name, options.model ? model : own]);
  const [clock, requests] = [testClock(options.now), [] as StubbedRequest[]];
  const assertions = (): Assertions => InProcessExecutionEngine.inside(engine).assertions;
  const engine: InProcessExecutionEngine = new InProcessExecutionEngine({
    ...module,
    agents: agentsById(module.agents),
    tools: replaced(module.tools ?? [], tools, assertions),
    providers: Object.fromEntries([...remote, ...inCode]),
    configuration: { ...config, agents: folder !== undefined || existsSync(agents) ? agents : undefined },
    environment: { ...madeUpVariables(config), ...options.environment },
    egress: stubbedEgress(webhooks, requests, assertions),
    clock,
  });
  // The clock knows only of an engine that is open, and a schedule counts from then.
  await InProcessExecutionEngine.inside(engine).embedded();
  return new TestProject(engine, clock, model, requests);
}

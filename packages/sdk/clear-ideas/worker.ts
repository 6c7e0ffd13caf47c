import { type Failure, failureOf, invalid } from "../../core/values/errors.ts";
import { isObject } from "../../core/values/json.ts";
import type { Config } from "../../engine/host/config.ts";
import type { RunEvent, RunResult } from "../../engine/runs/views/shapes.ts";
import { type Cancelling, cancelOnAbort } from "../engines/control.ts";
import {
  CANCELLED,
  ExecutionEngineError,
  type ExecutionRequest,
  type ResumeExecutionRequest,
  TIMED_OUT,
  whyNoResult,
} from "../engines/execution.ts";
import { InProcessExecutionEngine, type InProcessOptions } from "../engines/in-process.ts";
import { ExecutionClient } from "./client.ts";

export const EXECUTION_PROTOCOL_VERSION = "1.0";

type WorkerRequest = (Omit<ExecutionRequest, "configuration"> | ResumeExecutionRequest) & { configuration?: Config };

export interface WorkerInvocation {
  protocolVersion: typeof EXECUTION_PROTOCOL_VERSION;
  action: "run" | "resume";
  request: WorkerRequest;
}

type Said =
  | { type: "ready" }
  | { type: "event"; event: RunEvent }
  | { type: "result"; result: RunResult }
  | { type: "error"; error: Failure };

export type WorkerMessage = Said & { protocolVersion: typeof EXECUTION_PROTOCOL_VERSION };

export interface WorkerOptions extends InProcessOptions {
  /** Lets a request bring its own `configuration`, which then sees only the variables in `environment`. */
  allowRequestConfiguration?: boolean;
  /** Cancels the run. */
  signal?: AbortSignal;
  onMessage?(message: WorkerMessage): unknown;
}

export const createWorkerInvocation = (request: WorkerRequest, action: "run" | "resume" = "run"): WorkerInvocation => ({
  protocolVersion: EXECUTION_PROTOCOL_VERSION,
  action,
  request,
});

const refuse = (path: string, message: string): Error => invalid("INVOCATION_INVALID", [{ path: [path], message }]);

function check(invocation: WorkerInvocation): void {
  if (invocation?.protocolVersion !== EXECUTION_PROTOCOL_VERSION) throw refuse("protocolVersion", 'Write "1.0"');
  if (!["run", "resume"].includes(invocation.action)) throw refuse("action", 'Write "run" or "resume"');
  if (!isObject(invocation.request)) throw refuse("request", "Give the request as an object");
  if (invocation.action === "resume" && !invocation.request.runId)
    throw refuse("request.runId", "Name the run to resume");
}

function optionsFor(configuration: Config | undefined, options: InProcessOptions, isAllowed = false): InProcessOptions {
  if (configuration === undefined) return options;
  if (!isAllowed) {
    throw refuse(
      "request.configuration",
      "This worker takes no configuration from requests. Remove it, or set allowRequestConfiguration",
    );
  }
  const file = (["module", "agents"] as const).find((key) => configuration?.[key] !== undefined);
  if (file) throw refuse(`request.configuration.${file}`, "A request cannot name the worker's files. Remove it");
  // The host's rules hold whatever the request says.
  const policy = [...(options.configuration?.policy ?? []), ...(configuration?.policy ?? [])];
  return { ...options, configuration: { ...configuration, policy }, environment: options.environment ?? {} };
}

async function execute(
  invocation: WorkerInvocation,
  options: WorkerOptions,
  say: (said: Said) => unknown,
): Promise<RunResult> {
  check(invocation);
  const { configuration, ...request } = invocation.request;
  const { signal, onMessage, allowRequestConfiguration, storeDirectory = ".stepwell", ...host } = options;
  const engine = new InProcessExecutionEngine({
    ...optionsFor(configuration, host, allowRequestConfiguration),
    storeDirectory,
    background: false,
  });
  const client = new ExecutionClient(engine);
  let cancelling: Cancelling | undefined;
  try {
    if (signal?.aborted) {
      if (invocation.action === "resume") await client.cancel(request as ResumeExecutionRequest);
      throw new ExecutionEngineError(CANCELLED);
    }
    const handle = await (invocation.action === "run"
      ? client.submit(request as ExecutionRequest)
      : client.resume(request as ResumeExecutionRequest));
    // A run with a time limit stops by itself, and can then be resumed.
    cancelling = cancelOnAbort(
      engine,
      handle,
      signal,
      () => "timeoutMs" in request && signal?.reason?.code === TIMED_OUT,
    );
    const { status, result } = await client.follow(handle, { onEvent: (event) => say({ type: "event", event }) });
    if (!result) throw whyNoResult(status);
    return result;
  } finally {
    cancelling?.stop();
    await engine.close();
  }
}

/** Executes one invocation until its run stops. Throws, after an `error` message, unless the run completed. */
export async function executeWorkerInvocation(
  invocation: WorkerInvocation,
  options: WorkerOptions = {},
): Promise<RunResult> {
  const say = (said: Said): unknown => options.onMessage?.({ protocolVersion: EXECUTION_PROTOCOL_VERSION, ...said });
  await say({ type: "ready" });
  const result = await execute(invocation, options, say).catch(async (error: unknown) => {
    await say({ type: "error", error: error instanceof ExecutionEngineError ? error.toFailure() : failureOf(error) });
    throw error;
  });
  await say({ type: "result", result });
  return result;
}

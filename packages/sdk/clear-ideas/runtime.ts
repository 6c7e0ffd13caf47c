import type { WrittenManifest } from "../../engine/host/function-agent.ts";
import type { RunResult } from "../../engine/runs/views/shapes.ts";
import { cancelOnAbort } from "../engines/control.ts";
import type { ExecutionRequest } from "../engines/execution.ts";
import { InProcessExecutionEngine, type InProcessOptions } from "../engines/in-process.ts";

export interface ManifestRuntime {
  /** Throws unless the run completes. `signal` cancels it. */
  run(request?: ExecutionRequest & { signal?: AbortSignal }): Promise<RunResult>;
  close(): Promise<void>;
}

/** One manifest on an engine of its own. `config` is the engine's `configuration`. */
export function createAgentRuntime({
  manifest,
  config,
  ...options
}: InProcessOptions & { manifest: WrittenManifest; config?: InProcessOptions["configuration"] }): ManifestRuntime {
  const engine = new InProcessExecutionEngine({ configuration: config, ...options });
  return {
    async run({ signal, ...request } = {}) {
      signal?.throwIfAborted();
      const handle = await engine.submit({ manifest, stream: false, ...request });
      return engine.result(handle).finally(cancelOnAbort(engine, handle, signal).stop);
    },
    close: () => engine.close(),
  };
}

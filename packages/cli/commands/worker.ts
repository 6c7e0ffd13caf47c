import { failureOf, messageOf, StepwellError } from "../../core/values/errors.ts";
import { LIMITS } from "../../core/values/limits.ts";
import { parseJson } from "../../core/values/whole.ts";
import { agentsById } from "../../engine/host/agents.ts";
import {
  EXECUTION_PROTOCOL_VERSION,
  executeWorkerInvocation,
  type WorkerInvocation,
} from "../../sdk/clear-ideas/worker.ts";
import { ExecutionEngineError, SUSPENDED } from "../../sdk/engines/execution.ts";
import { EXIT, type ProjectFlags } from "../flags.ts";
import { openProject, storeOf } from "../target.ts";
import { type Io, printJson } from "../terminal.ts";

interface WorkerFlags extends ProjectFlags {
  allowRequestConfiguration?: boolean;
  env?: string[];
}

async function readInvocation({ stdin }: Io): Promise<WorkerInvocation> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of stdin) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > LIMITS.requestBytes) {
      throw new StepwellError(
        "too_large",
        "REQUEST_TOO_LARGE",
        `The invocation is larger than the limit of ${LIMITS.requestBytes >> 20} MB. Send less.`,
      );
    }
  }
  try {
    return parseJson(new TextDecoder().decode(Buffer.concat(chunks))) as WorkerInvocation;
  } catch (error) {
    throw new StepwellError(
      "invalid",
      "INVOCATION_INVALID",
      `Write one invocation to stdin, as JSON: ${messageOf(error)}`,
    );
  }
}

export async function worker(io: Io, flags: WorkerFlags): Promise<number> {
  const [invocation, { host }] = await Promise.all([readInvocation(io), openProject(io, flags)]).catch(
    (error: unknown) => {
      printJson(io, { protocolVersion: EXECUTION_PROTOCOL_VERSION, type: "error", error: failureOf(error) }, 0);
      throw error;
    },
  );
  const allowed = Object.fromEntries((flags.env ?? []).map((name) => [name, host.env[name]]));
  try {
    await executeWorkerInvocation(invocation, {
      ...host.module,
      agents: { ...host.agents, ...agentsById(host.module.agents) },
      configuration: { ...host.config, agents: undefined, module: undefined },
      environment: invocation?.request?.configuration === undefined ? host.env : allowed,
      allowRequestConfiguration: flags.allowRequestConfiguration,
      storeDirectory: storeOf(io, flags),
      signal: io.interrupted(),
      onMessage: (message) => printJson(io, message, 0),
    });
    return EXIT.completed;
  } catch (error) {
    if (!(error instanceof ExecutionEngineError)) throw error;
    return error.code === SUSPENDED ? EXIT.suspended : EXIT.failed;
  }
}

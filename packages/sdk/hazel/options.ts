import { listOf } from "../../core/schema/request.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import type { ExecutionRequest } from "../engines/execution.ts";

/** The options of HazelJS's `execute` that go by other names here. */
export interface HazelOptions {
  /** `timeoutMs`. */
  timeout?: number;
  /** `stream`. */
  streaming?: boolean;
  /** Kept in the run's `metadata`. It carries history from one run to the next only with `enableMemory`. */
  sessionId?: string;
  /** Kept in the run's `metadata`. */
  userId?: string;
  /** `variables`, as an object. */
  initialContext?: JsonObject;
  /** Needs the runtime's `memoryManager`. */
  enableMemory?: boolean;
  enableRAG?: false;
}

/** Where both names are given, Stepwell's wins. */
export function fromHazel(options: HazelOptions & ExecutionRequest): ExecutionRequest {
  const { timeout, streaming, sessionId, userId, initialContext, enableMemory, enableRAG, ...request } = options;
  if (enableMemory || enableRAG) {
    const [name, fix] = enableMemory
      ? ["enableMemory", "Give the runtime a memoryManager, send the history as messages, or use a Runner"]
      : ["enableRAG", "Give the agent a tool that searches"];
    throw new StepwellError("invalid", "OPTION_UNSUPPORTED", `execute does not support the option "${name}". ${fix}.`);
  }
  const labels = { ...(sessionId !== undefined && { sessionId }), ...(userId !== undefined && { userId }) };
  const context = Object.entries(initialContext ?? {}).flatMap(([key, value]) =>
    value === undefined || listOf(request.variables).some((variable) => variable.key === key) ? [] : [{ key, value }],
  );
  return {
    ...request,
    timeoutMs: request.timeoutMs ?? timeout,
    stream: request.stream ?? streaming,
    ...(Object.keys(labels).length > 0 && { metadata: { ...labels, ...request.metadata } }),
    ...(context.length > 0 && { variables: [...context, ...listOf(request.variables)] }),
  };
}

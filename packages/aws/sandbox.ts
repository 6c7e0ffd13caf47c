import { randomUUID } from "node:crypto";
import { InvokeCommand, LambdaClient, type LambdaClientConfig } from "@aws-sdk/client-lambda";
import { StepwellError } from "../core/values/errors.ts";
import type { CodeRequest, CodeResult, Sandbox } from "../engine/host/ports.ts";
import type { Bucket } from "./blobs.ts";

/** The code function's event. A request too large for an invocation waits in S3 behind a signed URL. */
export type CodeEvent = CodeRequest | { url: string };

const MAX_PAYLOAD_BYTES = 6_000_000;

export function lambdaSandbox(FunctionName: string, bucket: Bucket, config: LambdaClientConfig = {}): Sandbox {
  const client = new LambdaClient(config);

  async function invoke(Payload: Uint8Array | string, abortSignal: AbortSignal): Promise<CodeResult> {
    const reply = await client.send(new InvokeCommand({ FunctionName, Payload }), { abortSignal });
    const body = JSON.parse(reply.Payload?.transformToString() ?? "{}");
    // Invoke answers 200 for a function that failed.
    return reply.FunctionError ? fromFailure(body) : body;
  }

  return async (request, signal) => {
    const payload = Buffer.from(JSON.stringify(request));
    if (payload.length <= MAX_PAYLOAD_BYTES) return invoke(payload, signal);
    const folder = `code-requests/${randomUUID()}`;
    await bucket.put(`${folder}/request`, payload);
    try {
      return await invoke(JSON.stringify({ url: await bucket.share(`${folder}/request`) }), signal);
    } finally {
      // The bucket expires whatever is left here, so a failure to clear need not cost the result.
      await bucket.clear(folder).catch(() => {});
    }
  };
}

function fromFailure({ errorType, errorMessage }: { errorType?: string; errorMessage?: string }): CodeResult {
  switch (errorType) {
    case "Sandbox.Timedout":
      return { ok: false, code: "CODE_TIMEOUT", message: "The code outlasted its function. Make it do less." };
    case "Runtime.OutOfMemory":
      return {
        ok: false,
        code: "CODE_MEMORY_LIMIT",
        message: "The code used all of its function's memory. Raise code.memoryMb.",
      };
    case "Function.ResponseSizeTooLarge":
      return { ok: false, code: "CODE_OUTPUT_LIMIT", message: "The code's output is over Lambda's 6 MB. Return less." };
    default:
      throw new StepwellError(
        "unavailable",
        "SANDBOX_UNAVAILABLE",
        `The code function failed (${errorType}): ${errorMessage}`,
      );
  }
}

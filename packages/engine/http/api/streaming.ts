import { streamSSE } from "hono/streaming";
import { messageOf, StepwellError } from "../../../core/values/errors.ts";
import type { Call } from "./route.ts";

const HEADERS = { "cache-control": "no-store", "x-accel-buffering": "no" };

/** Ends with an error once the caller's key is revoked. Text may be empty, so that the key is looked at all the same. */
async function* whileAllowed({ engine, checkKey }: Call, texts: AsyncIterable<string>): AsyncGenerator<Uint8Array> {
  try {
    for await (const text of texts) {
      await checkKey();
      if (text) yield Buffer.from(text);
    }
  } catch (error) {
    if (!(error instanceof StepwellError && error.kind === "unauthorized"))
      engine.log("error", "A streamed response was cut short.", { error: messageOf(error) });
    throw error;
  }
}

export const streamedJson = (call: Call, texts: AsyncIterable<string>): Response =>
  new Response(ReadableStream.from(whileAllowed(call, texts)), {
    headers: { "content-type": "application/json", ...HEADERS },
  });

/** An event stream may end at any time, and its reader learns why when it connects again. */
export function streamedEvents(call: Call, texts: AsyncIterable<string>, onAbort: () => void): Response {
  const response = streamSSE(call.context, async (stream) => {
    stream.onAbort(onAbort);
    const write = async (): Promise<void> => {
      for await (const bytes of whileAllowed(call, texts)) if ((await stream.write(bytes)).aborted) break;
    };
    await write().catch(() => {});
  });
  for (const [name, value] of Object.entries(HEADERS)) response.headers.set(name, value);
  return response;
}

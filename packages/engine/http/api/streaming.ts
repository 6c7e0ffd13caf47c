import { messageOf, StepwellError } from "../../../core/values/errors.ts";
import type { Call } from "./route.ts";

/**
 * A response that pulls its text as the client reads it, and ends when the caller's key is revoked. A generator with
 * nothing to say gives empty text, so that the key is still looked at. `onCancel` is called when it ends early.
 */
export function streamed(
  { engine, checkKey }: Call,
  contentType: string,
  chunks: AsyncGenerator<string>,
  onCancel?: () => void,
): Response {
  let cancelled = false;
  async function cancel(): Promise<void> {
    cancelled = true;
    onCancel?.();
    await chunks.return(undefined);
  }
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      try {
        for (;;) {
          const { done, value } = await chunks.next();
          if (done) return controller.close();
          await checkKey();
          if (value) return controller.enqueue(Buffer.from(value));
        }
      } catch (error) {
        const isRevoked = error instanceof StepwellError && error.kind === "unauthorized";
        if (!cancelled && !isRevoked)
          engine.log("error", "A streamed response was cut short.", { error: messageOf(error) });
        await cancel();
        // An event stream may end at any time, and its reader learns why when it connects again.
        if (isRevoked && contentType === "text/event-stream") controller.close();
        else controller.error(error);
      }
    },
    cancel,
  });
  return new Response(body, {
    headers: { "content-type": contentType, "cache-control": "no-store", "x-accel-buffering": "no" },
  });
}

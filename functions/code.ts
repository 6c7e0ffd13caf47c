import type { CodeEvent } from "../packages/aws/sandbox.ts";
import type { CodeRequest, CodeResult } from "../packages/engine/host/ports.ts";
import { createSandbox } from "../packages/engine/sandbox/index.ts";

const sandbox = createSandbox();

async function download(url: string): Promise<CodeRequest> {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`S3 answered ${response.status} for the code step's input.`);
  return (await response.json()) as CodeRequest;
}

// An invocation cannot be cancelled: the request's own time limit is what ends it.
export const handler = async (event: CodeEvent): Promise<CodeResult> =>
  sandbox("url" in event ? await download(event.url) : event, new AbortController().signal);

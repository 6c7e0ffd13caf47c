import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { text } from "node:stream/consumers";
import type { CodeRequest, CodeResult } from "../host/ports.ts";
import { confine } from "./confine.ts";

/** Added to the code's own time and memory, for Node and the interpreter. */
const START_MS = 30_000;
const PROCESS_MB = 400;
const WATCH_MS = 100;

/** The child holds the code to its limits. This is for what it cannot see, such as files in Python's memory. */
export async function supervise(request: CodeRequest, signal: AbortSignal): Promise<CodeResult> {
  signal.throwIfAborted();
  const { timeoutMs, memoryMb } = request;
  const outOfMemory: CodeResult = {
    ok: false,
    code: "CODE_MEMORY_LIMIT",
    message: `The code needed more than ${memoryMb} MB. Raise code.memoryMb or use less.`,
  };
  const child = confine(request);
  const kill = (): boolean => child.kill("SIGKILL");
  let verdict: CodeResult | undefined;
  const stop = (result: CodeResult): void => {
    verdict ??= result;
    kill();
  };
  const deadline = setTimeout(stop, timeoutMs + START_MS, {
    ok: false,
    code: "CODE_TIMEOUT",
    message: `The code did not end within ${timeoutMs} ms. Raise the step's timeoutMs or do less.`,
  });
  const watch = setInterval(async () => {
    if ((await residentMb(child.pid)) > memoryMb + PROCESS_MB) stop(outOfMemory);
  }, WATCH_MS);
  signal.addEventListener("abort", kill);

  try {
    const [stdout, stderr, [status]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    signal.throwIfAborted();
    if (verdict) return verdict;
    if (status === 0 && stdout) return JSON.parse(stdout) as CodeResult;
    if (stderr.includes("out of memory")) return outOfMemory;
    throw new Error(`The sandbox ended with ${child.signalCode ?? `status ${status}`}: ${stderr.slice(-1000)}`);
  } finally {
    clearTimeout(deadline);
    clearInterval(watch);
    signal.removeEventListener("abort", kill);
  }
}

/** Zero where there is no /proc: anywhere but Linux. */
async function residentMb(pid: number | undefined): Promise<number> {
  const status = await readFile(`/proc/${pid}/status`, "utf8").catch(() => "");
  return Number(/VmRSS:\s*(\d+)/.exec(status)?.[1] ?? 0) / 1024;
}

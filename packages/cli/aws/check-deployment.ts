import type { Failure } from "../../core/values/errors.ts";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { STANDARD_CHECK_AGENT } from "../../engine/host/machine.ts";
import type { RunEvent } from "../../engine/runs/views/shapes.ts";
import { route } from "../../sdk/engines/api.ts";
import type { ApiEngine } from "../../sdk/engines/api-engine.ts";
import type { ExecutionRequest } from "../../sdk/engines/execution.ts";
import type { Finding } from "./findings.ts";

/** A cold start takes a few seconds. The sweeper, which would cover for a driver that never starts, can take a minute. */
const PATIENCE_SECONDS = 25;

/** More than a table's item holds in place, so it goes through the bucket. */
const LARGE = "stepwell ".repeat(5000);

const echo = (text: string, id: string): ExecutionRequest => ({
  manifest: {
    schemaVersion: "1.0",
    id,
    model: "echo/echo",
    variables: [{ key: "text", type: "string" }],
    steps: [{ id: "echo", type: "prompt", prompt: "{{ text }}" }],
  },
  variables: { text },
});

class Stuck extends Error {}

async function runEcho(engine: ApiEngine, text: string, agent = "stepwell-doctor"): Promise<void> {
  const { runId } = await engine.submit(echo(text, agent));
  try {
    const { status, output, error } = await engine.view({ runId }, { wait: PATIENCE_SECONDS });
    if (output === text) return;
    const { events } = await engine.api.request<{ events: RunEvent[] }>("GET", route`/v1/runs/${runId}/events`);
    const cause = error ?? (events.findLast(({ data }) => data.error)?.data.error as Failure | undefined);
    if (cause) throw new Error(`In the step function: ${cause.message}`);
    if (status === "suspended") throw new Error("The key's tenant has no credit. Use the admin key.");
    throw status === "completed" ? new Error("The run gave back other text.") : new Stuck();
  } finally {
    // A run that cannot be tidied away has shown a fault already.
    await engine
      .cancel({ runId })
      .then(() => engine.api.request("DELETE", route`/v1/runs/${runId}`))
      .catch(() => {});
  }
}

const LOGS = "Read the step function's log, under /stepwell/ in CloudWatch.";

/**
 * Runs an `echo` agent through each part of a deployment, and ends at the first that fails. `explain` may know why a run
 * that was submitted since a time has not moved.
 */
export async function checkDeployment(
  engine: ApiEngine,
  explain?: (since: number) => Promise<string | undefined>,
): Promise<Finding[]> {
  const parts: Record<string, () => Promise<unknown>> = {
    "The API function": () => engine.api.request("GET", "/healthz"),
    "The table": () => engine.api.request("GET", "/v1/runs", { query: { limit: 1 } }),
    "The Standard state machine with the step function": () => runEcho(engine, "Hello", STANDARD_CHECK_AGENT),
    "The Express state machine": () => runEcho(engine, "Hello"),
    "The bucket": () => runEcho(engine, LARGE),
  };
  const findings: Finding[] = [];
  for (const [part, check] of Object.entries(parts)) {
    const began = Date.now();
    try {
      await check();
      findings.push({ state: "ok", text: `${part} works.` });
    } catch (error) {
      if (
        error instanceof StepwellError &&
        ["unauthorized", "forbidden"].includes(error.kind) &&
        error.code !== "UNEXPECTED_RESPONSE"
      )
        throw error;
      const known = error instanceof Stuck && part.includes("Standard") ? await explain?.(began) : undefined;
      const why =
        error instanceof Stuck ? `A run did not end in ${PATIENCE_SECONDS} s. ${known ?? LOGS}` : messageOf(error);
      return [...findings, { state: "failed", text: `${part} failed its check. ${why}` }];
    }
  }
  return findings;
}

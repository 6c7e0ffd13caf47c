import { formatCursor, parseCursor } from "../../core/values/cursor.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { asText } from "../../core/values/json.ts";
import type { RunEvent } from "../../engine/runs/views/shapes.ts";
import type { StepView } from "../../engine/runs/views/steps.ts";
import type { Permission } from "../../engine/tenants/run-tokens.ts";
import { followEvents } from "../../sdk/clear-ideas/client.ts";
import { route } from "../../sdk/engines/api.ts";
import { listRuns, type RunQuery } from "../../sdk/engines/repair.ts";
import type { TargetFlags } from "../flags.ts";
import { printList, take } from "../lists.ts";
import { adviceFor, costOf, doubtsOf, framesOf, stateOf } from "../summary.ts";
import { withEngine } from "../target.ts";
import { dollars, type Io, inert, inertLine, note, paint, plural, printJson, printTable } from "../terminal.ts";
import { splitPair } from "../variables.ts";

export interface FilterFlags extends TargetFlags, Pick<RunQuery, "status" | "stopReason" | "agent"> {
  metadata?: string[];
  from?: string;
  to?: string;
}

export function queryOf({ status, stopReason, agent, metadata = [], from, to }: FilterFlags): RunQuery {
  const fields = metadata.map((pair) => splitPair("--metadata", pair));
  const [twice] = fields.find(([key], at) => fields.findIndex(([other]) => other === key) < at) ?? [];
  if (twice)
    throw new StepwellError("invalid", "FLAG_INVALID", `--metadata ${twice} is given twice. Give each key one value.`);
  const given = Object.entries({ status, stopReason, agent, from, to }).filter(([, value]) => value !== undefined);
  return { ...Object.fromEntries(given), metadata: Object.fromEntries(fields) };
}

export const list = (io: Io, flags: FilterFlags & { limit: number }): Promise<void> =>
  withEngine(io, flags, async ({ api }) => {
    const { limit } = flags;
    printList(io, flags, "runs", await take(listRuns(api, queryOf(flags), Math.min(limit, 200)), limit), (run) => ({
      run: run.runId,
      agent: run.agent,
      status: stateOf(run),
      steps: run.usage.steps,
      tokens: run.usage.totalTokens,
      charged: dollars(run.chargedMicroUsd),
      created: run.createdAt.replace(/\.\d+/, ""),
    }));
  });

const MARKS: Record<StepView["status"], string> = {
  completed: "✓",
  kept: "✓",
  failed: "✗",
  skipped: "-",
  running: "→",
  stopped: "·",
  pending: "·",
};

/** A step's error is also that of the loops around it, and is shown where it began. */
function stepRows(steps: StepView[]): string[][] {
  return steps.map(({ stepPath, type, status, completions, error, handled, childRunId }, at) => {
    const isOuter = steps
      .slice(at + 1)
      .some((inner) => inner.error && !inner.handled && inner.stepPath.startsWith(`${stepPath}/`));
    const notes = [
      completions > 1 || (completions && status !== "completed") ? `completed ${plural(completions, "time")}` : "",
      handled ? "the run went on" : "",
      childRunId ?? "",
      error && !isOuter ? `${error.code}: ${error.message}` : "",
    ];
    return [`${MARKS[status]} ${stepPath}`, type, status, notes.filter(Boolean).join("; ")];
  });
}

export const inspect = (
  io: Io,
  flags: TargetFlags & { result?: boolean; input?: boolean },
  runId: string,
): Promise<void> =>
  withEngine(io, flags, async (engine) => {
    if (flags.result) return printJson(io, await engine.resultSoFar({ runId }));
    if (flags.input) return printJson(io, await engine.input({ runId }));
    const run = await engine.view({ runId });
    const steps = await engine.steps(run);
    if (flags.format === "json") return printJson(io, { ...run, steps });
    const facts = {
      Run: run.runId,
      Agent: run.agent,
      Parent: run.parentRunId,
      "Fork of": run.forkedFrom,
      Status: stateOf(run),
      Metadata: run.metadata && JSON.stringify(run.metadata),
      Error: run.error && `${run.error.code}: ${run.error.message}`,
      Used: costOf(run),
      Owes: run.callbacksOwed ? plural(run.callbacksOwed, "callback") : undefined,
      Callbacks: run.callbacksFailing && "The last attempt failed",
      Created: run.createdAt,
      Updated: run.updatedAt,
    };
    printTable(
      io,
      Object.entries(facts).filter(([, value]) => value !== undefined),
      false,
    );
    if (steps.length) io.stdout.write("\n");
    printTable(io, stepRows(steps), false);
    for (const { stepPath, threw } of steps)
      if (threw)
        io.stdout.write(
          `\n${[inertLine(`In ${stepPath}: ${threw.message ?? ""}`), ...framesOf(threw.stack)].join("\n")}\n`,
        );
    const output = run.outputUrl ? "The output is large. Add --result to print it." : asText(run.output);
    for (const block of [output, adviceFor(run, flags).join("\n")]) if (block) io.stdout.write(`\n${inert(block)}\n`);
  });

const EVENT_PREVIEW_LENGTH = 120;

function printEvent(io: Io, event: RunEvent): void {
  const data = Object.keys(event.data).length ? JSON.stringify(event.data) : "";
  const preview = data.length > EVENT_PREVIEW_LENGTH ? `${data.slice(0, EVENT_PREVIEW_LENGTH)}…` : data;
  const head = `${formatCursor(event).padEnd(6)} ${event.timestamp.slice(11, 23)} ${event.type.padEnd(22)} ${event.stepPath ?? "-"}`;
  io.stdout.write(`${inertLine(head)} ${paint(io.stdout, "dim", inertLine(preview))}\n`);
}

export function events(
  io: Io,
  flags: TargetFlags & { after?: string; follow?: boolean },
  runId: string,
): Promise<void> {
  const after = flags.after === undefined ? undefined : parseCursor(flags.after);
  if (flags.after !== undefined && !after) {
    throw new StepwellError("invalid", "CURSOR_INVALID", "Write --after as attempt:sequence, such as 1:20.");
  }
  return withEngine(io, flags, async (engine) => {
    const found = flags.follow
      ? followEvents(engine, { runId }, { after })
      : engine.api.list<RunEvent>(route`/v1/runs/${runId}/events`, "events", { after: flags.after });
    if (flags.format === "json") return printJson(io, { events: await take(found) });
    for await (const event of found) {
      if (flags.format === "ndjson") printJson(io, event, 0);
      else printEvent(io, event);
    }
  });
}

export const cancel = (io: Io, flags: TargetFlags, runId: string): Promise<void> =>
  withEngine(io, flags, async (engine) => {
    await engine.cancel({ runId });
    let run = await engine.view({ runId }, { wait: 5 });
    while (run.forkedTo) {
      const fork = await engine.view({ runId: run.forkedTo }, { wait: 5 }).catch((error: unknown) => {
        // The fork may have been deleted.
        if (!(error instanceof StepwellError && error.kind === "not_found")) throw error;
      });
      if (!fork) break;
      run = fork;
    }
    if (flags.format === "json") printJson(io, run);
    else io.stdout.write(`${[`${run.runId} ${stateOf(run)}`, ...doubtsOf(run)].join("\n")}\n`);
  });

export const remove = (io: Io, flags: TargetFlags, runId: string): Promise<void> =>
  withEngine(io, flags, async ({ api }) => {
    await api.request("DELETE", route`/v1/runs/${runId}`);
    note(io, `Deleted ${runId}.`);
  });

export const token = (io: Io, flags: TargetFlags & { allow?: string[]; ttl?: string }, runId: string): Promise<void> =>
  withEngine(io, flags, async (engine) => {
    const allow = flags.allow?.flatMap((list) => list.split(",").map((one) => one.trim() as Permission));
    const made = await engine.createToken({ runId }, { allow, ttl: flags.ttl });
    if (flags.format === "json") return printJson(io, made);
    io.stdout.write(`${made.token}\n`);
    note(io, `It lasts until ${made.expiresAt}.`, "dim");
  });

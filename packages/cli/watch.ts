import { createInterface } from "node:readline/promises";
import { isActive } from "../core/record/run.ts";
import type { Cursor } from "../core/values/cursor.ts";
import { StepwellError } from "../core/values/errors.ts";
import type { Approval, RunView } from "../engine/runs/views/shapes.ts";
import { followEvents } from "../sdk/clear-ideas/client.ts";
import { route } from "../sdk/engines/api.ts";
import type { ApiEngine } from "../sdk/engines/api-engine.ts";
import { cancelOnAbort, decideUnlessClosed } from "../sdk/engines/control.ts";
import { eventCursor, type RunLocator } from "../sdk/engines/execution.ts";
import { EXIT, type WatchFlags } from "./flags.ts";
import { Progress } from "./progress.ts";
import { Screen } from "./screen.ts";
import { adviceFor, askedOf, costOf, STYLE_OF, stateOf } from "./summary.ts";
import { type Io, inert, note, paint, printJson } from "./terminal.ts";

const PATIENCE = { maximumReconnects: 10, reconnectDelayMs: 1000 };

export function checkDetach({ detach, url }: WatchFlags): void {
  if (!detach || url !== undefined) return;
  throw new StepwellError(
    "invalid",
    "FLAG_INVALID",
    "--detach needs --url: a local run works only while this command does.",
  );
}

/** Undefined leaves the approval open: at "later", at the end of input, or at Ctrl-C. */
async function ask(io: Io, approval: Approval, signal: AbortSignal): Promise<boolean | undefined> {
  const lines = createInterface({ input: io.stdin, output: io.stderr, signal });
  note(io, `? ${askedOf(approval)}`, "yellow");
  lines.setPrompt(paint(io.stderr, "bold", "  Approve? [y]es, [n]o, [l]ater: "));
  lines.prompt();
  try {
    for await (const line of lines) {
      const answer = /^(y|yes|n|no|l|later)$/.exec(line.trim().toLowerCase())?.[0][0];
      if (answer) return answer === "l" ? undefined : answer === "y";
      lines.prompt();
    }
    note(io, "");
    return undefined;
  } finally {
    lines.close();
  }
}

async function printEnd(io: Io, engine: ApiEngine, view: RunView, flags: WatchFlags, streamed?: string): Promise<void> {
  if (flags.format === "json") printJson(io, { ...view, outputUrl: undefined, ...(await engine.resultSoFar(view)) });
  if (flags.format === "pretty") {
    const output = view.outputUrl ? await engine.api.request("GET", route`/v1/runs/${view.runId}/output`) : view.output;
    const text = typeof output === "string" ? output : JSON.stringify(output, null, 2);
    if (text !== undefined && text !== streamed) io.stdout.write(inert(text.endsWith("\n") ? text : `${text}\n`));
  }
  note(io, `${view.runId} ${stateOf(view)}: ${costOf(view)}`, STYLE_OF[view.status]);
  if (view.error) note(io, `${view.error.code}: ${view.error.message}`, "red");
  for (const line of adviceFor(view, flags)) note(io, line);
}

/** A run in a queue has no events, so the command would seem to hang. */
async function sayIfQueued(io: Io, engine: ApiEngine, run: RunLocator, { url }: WatchFlags): Promise<void> {
  const view = await engine.view(run);
  const wait = view.waits.find(({ kind }) => kind === "queue" || kind === "provider");
  if (!wait) return;
  note(io, `  It is ${stateOf(view)}${wait.until ? ` until ${wait.until}` : ""}.`, "yellow");
  if (url === undefined && wait.queue !== "debounce")
    note(io, "  Runs ahead of it move only under their own commands, or `stepwell serve`. See `stepwell runs`.", "dim");
}

/** Shows a run until it stops, and gives the exit code. An interrupt cancels the run. */
export async function watch(
  io: Io,
  engine: ApiEngine,
  run: RunLocator,
  flags: WatchFlags,
  from?: Cursor,
): Promise<number> {
  if (flags.detach) {
    if (flags.format === "pretty") io.stdout.write(`${run.runId}\n`);
    else printJson(io, await engine.view(run), flags.format === "json" ? 2 : 0);
    return EXIT.completed;
  }
  const isPretty = flags.format === "pretty";
  const canAsk = isPretty && flags.input !== false && io.stdin.isTTY && io.stderr.isTTY;
  const signal = io.interrupted();
  const cancelling = cancelOnAbort(engine, run, signal);
  const screen = new Screen(io);
  const progress = new Progress(screen, { ...flags, stream: isPretty && flags.stream });
  let view: RunView;
  try {
    for (let after = from; ; ) {
      for await (const event of followEvents(engine, run, { after, ...PATIENCE })) {
        after = eventCursor(event);
        if (flags.format === "ndjson") printJson(io, event, 0);
        else progress.show(event);
        if (event.type === "run.started" && isPretty) await sayIfQueued(io, engine, run, flags);
      }
      screen.status(undefined);
      screen.endText();
      view = await engine.view(run);
      if (isActive(view.status)) continue;
      const [approval] = view.approvals;
      const approved = approval && canAsk ? await ask(io, approval, signal) : undefined;
      if (!approval || approved === undefined) break;
      await decideUnlessClosed(engine, run, approval.id, { approved });
    }
  } finally {
    screen.close();
    cancelling.stop();
  }
  await printEnd(io, engine, view, flags, progress.lastText);
  return view.status === "completed" ? EXIT.completed : view.status === "suspended" ? EXIT.suspended : EXIT.failed;
}

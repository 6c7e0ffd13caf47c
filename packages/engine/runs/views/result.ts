import { endsStep } from "../../../core/record/events.ts";
import type { Run } from "../../../core/record/run.ts";
import type { Entry } from "../../../core/record/transcript.ts";
import { Variables } from "../../../core/record/variables.ts";
import { say } from "../../../core/schema/messages.ts";
import { type Node, nodeAt, topOf } from "../../../core/schema/program.ts";
import { START } from "../../../core/values/cursor.ts";
import { asText, type JsonObject } from "../../../core/values/json.ts";
import type { Slot } from "../../../core/values/slots.ts";
import { addUsage, emptyMeter, type Meter, type Usage } from "../../../core/values/usage.ts";
import type { Engine } from "../../host/engine.ts";
import { eventsAfter } from "../../store/events.ts";
import { LogReader } from "../../store/log.ts";
import { messageFor } from "../transcript.ts";
import { showUsage } from "./shapes.ts";

type Said = { id: string; entry: Entry; at: number; node?: Node };
type Finished = { node: Node; output?: Slot; at: number; said: Said[]; usage: Meter };

/** The files that a turn has saved, each with its last version. Nothing else in a run can save one. */
async function savedFiles(engine: Engine, run: Run): Promise<{ filename: string; version: number }[]> {
  const files = new Map<string, number>();
  for await (const { slots: { event: slot } = {} } of eventsAfter(engine, run, START)) {
    const event = slot && (await new LogReader(engine, run).read((values) => values.get(slot)));
    const { artifactDelta = {} } = (event as { actions?: { artifactDelta?: Record<string, number> } })?.actions ?? {};
    for (const [filename, version] of Object.entries(artifactDelta)) files.set(filename, version);
  }
  return [...files].map(([filename, version]) => ({ filename, version }));
}

/**
 * One pass over the log, giving each transcript entry and each finished top-level step. It loads no value. A fork gives
 * what a step had said before it when it takes that step up. Its usage is only its own.
 */
async function* replay(engine: Engine, run: Run): AsyncGenerator<Said | Finished> {
  const prompts = new Map<number, { node: Node; said: Said[] }>();
  const tops = new Map<Node["key"], number>();
  /** By the frame of a top-level step. */
  const open = new Map<number, Pick<Finished, "said" | "usage">>();
  const gathered = (node: Node): Pick<Finished, "said" | "usage"> => {
    const top = tops.get(topOf(node).key) ?? 0;
    return open.get(top) ?? (open.set(top, { said: [], usage: emptyMeter() }).get(top) as Finished);
  };
  const started = new Set<number>();
  let serial = 0;
  for await (const { events, entries, at, plan, isOwn } of new LogReader(engine, run).everyCommit()) {
    const owned = events.flatMap((event) => {
      const node = event.owner && nodeAt(plan.program, event.owner.step);
      return node && event.owner ? [{ ...event, node, frame: event.owner.frame }] : [];
    });
    for (const { type, node, frame } of owned) {
      if (type !== "step.started" && type !== "step.kept") continue;
      // A function's step starts again if it is tried again, and has then given all that it had said.
      const isAgain = isOwn && !node.parent && started.size === started.add(frame).size;
      if (!node.parent) tops.set(node.key, frame);
      if (!node.parent && isOwn && !isAgain) yield* gathered(node).said;
      if (type === "step.started" && node.step.type === "prompt") prompts.set(frame, { node, said: [] });
    }
    for (const [frame, entry] of entries) {
      const prompt = prompts.get(frame);
      if (!prompt) continue;
      const said = { id: `item_${++serial}`, entry: entry as Entry, at, node: prompt.node };
      // A prompt step that was under way has its entries again in the fork's own log.
      (isOwn ? gathered(prompt.node) : prompt).said.push(said);
      if (isOwn) yield said;
    }
    for (const { node, frame, ...event } of owned) {
      if (event.type === "model.usage" && isOwn)
        gathered(node).usage = addUsage(gathered(node).usage, event.data?.usage as Usage);
      if (!endsStep(event)) continue;
      for (const said of prompts.get(frame)?.said ?? []) gathered(node).said.push(said);
      prompts.delete(frame);
      if (node.parent || !isOwn) continue;
      yield { node, output: event.slots?.output, at, ...gathered(node) };
      open.delete(frame);
    }
  }
}

/** Each item is a value, or gives its own JSON in pieces. */
async function* jsonArray(items: AsyncIterable<object | AsyncGenerator<string>>): AsyncGenerator<string> {
  let separator = "[";
  for await (const item of items) {
    if (Symbol.asyncIterator in item) {
      yield separator;
      yield* item as AsyncGenerator<string>;
    } else yield separator + JSON.stringify(item);
    separator = ",";
  }
  yield separator === "[" ? "[]" : "]";
}

/** An object's JSON, left open for more fields. */
const opened = (fields: object): string => JSON.stringify(fields).slice(0, -1);

/** The full result as pieces of one JSON text, with every tool result whole, whatever was pruned from prompts. */
export async function* resultJson(engine: Engine, run: Run): AsyncGenerator<string> {
  const log = (): LogReader => new LogReader(engine, run);
  const plan = await log().plan();
  const load = async (slot: Slot | undefined): Promise<JsonObject[string]> =>
    slot && log().read((values) => values.get(slot));

  async function* items(said: AsyncIterable<Said | Finished> | Said[]): AsyncGenerator<object> {
    for await (const one of said) {
      const message = "entry" in one && (await log().read((values) => messageFor(values, one.entry)));
      if (!message) continue;
      const { id, entry, at, node } = one;
      const type =
        entry.kind === "result"
          ? "tool-result"
          : message.content.some((part) => part.type === "tool-call")
            ? "tool-call"
            : "message";
      const model = entry.kind === "reply" ? entry.model : undefined;
      yield {
        id,
        type,
        ...message,
        createdAt: new Date(at).toISOString(),
        model,
        metadata: { stepId: node?.step.id, stepPath: node?.path },
      };
    }
  }

  async function* stepResult({ node, output, at, said, usage }: Finished, place: number): AsyncGenerator<string> {
    const { steps: _, ...tokens } = showUsage(usage);
    const about = { stepId: node.step.id, stepIndex: run.function ? place : node.index, status: "completed" };
    yield `${opened({ ...about, output: await load(output), usage: tokens, completedAt: new Date(at).toISOString() })},"transcript":`;
    yield* jsonArray(items(said));
    yield "}";
  }

  async function* stepResults(): AsyncGenerator<AsyncGenerator<string>> {
    let place = 0;
    for await (const one of replay(engine, run)) if (!("entry" in one)) yield stepResult(one, place++);
  }

  /** One variable at a time, since together they have no limit. */
  async function* state(): AsyncGenerator<string> {
    const slots = await log().read((values) =>
      run.function ? values.get(run.function.input) : new Variables(values, plan, [run.root.scope]).all(),
    );
    yield "{";
    for (const [at, [name, slot]] of Object.entries(slots).entries())
      yield `${at ? "," : ""}${JSON.stringify(name)}:${JSON.stringify(await load(slot))}`;
    yield "}";
  }

  const output = await load(run.stop?.output);
  const { messages } = plan.settings;
  const head = {
    runId: run.runId,
    status: run.status,
    stopReason: run.stopReason,
    error: run.stop?.error,
    output,
    usage: showUsage(run.usage),
    startedAt: new Date(run.createdAt).toISOString(),
    completedAt: new Date(run.stoppedAt ?? run.updatedAt).toISOString(),
    messages:
      messages &&
      (run.status === "completed" && output !== undefined ? [...messages, say("assistant", asText(output))] : messages),
    artifacts: run.turn ? await savedFiles(engine, run) : [],
  };
  yield `${opened(head)},"state":`;
  yield* state();
  yield ',"variables":';
  yield* state();
  yield ',"stepResults":';
  yield* jsonArray(stepResults());
  yield ',"transcript":';
  yield* jsonArray(items(replay(engine, run)));
  yield "}";
}

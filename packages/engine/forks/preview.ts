import * as z from "zod";
import type { Inheritance } from "../../core/record/kept.ts";
import { isFinal, type Run } from "../../core/record/run.ts";
import { effectOf } from "../../core/record/webhook.ts";
import { json } from "../../core/schema/fields.ts";
import type { WebhookStep } from "../../core/schema/manifest.ts";
import { type Node, nodeAt, type Plan, type Settings, topOf } from "../../core/schema/program.ts";
import type { ForkRequest } from "../../core/schema/request.ts";
import { canonical, own } from "../../core/values/json.ts";
import type { Slot } from "../../core/values/slots.ts";
import { sizeOf } from "../../core/values/slots.ts";
import type { Engine } from "../host/engine.ts";
import { maybe } from "../host/shapes.ts";
import type { Tool } from "../host/tool.ts";
import { loadRun } from "../runs/records.ts";
import { LogReader } from "../store/log.ts";
import { connectionOf, toolsNamed } from "../tools/catalog.ts";
import { type PlannedFork, planFork } from "./fork.ts";
import { type Original, readOriginal } from "./inherit.ts";
import { lastOfLine } from "./line.ts";

const MAX_CALLS = 100;
const SHOWN_INPUT_BYTES = 2000;

const repeatedCall = z.object({
  runId: z.string().describe("The run that made it, which may be a sub-run or an earlier run"),
  stepPath: z.string(),
  toolName: maybe,
  method: maybe.describe("For a webhook step"),
  input: json.optional().describe("A tool's arguments, unless they are large"),
  unknown: z
    .boolean()
    .optional()
    .describe("This stands for a sub-run or a fork that has been deleted, with whatever it called"),
});

export const forkPreview = z.object({
  kept: z.array(z.string()).describe("The steps that will not run again"),
  repeats: z.array(repeatedCall).describe(`The first ${MAX_CALLS} irreversible calls of the steps that will`),
  repeatCount: z.int(),
  goesOn: maybe.describe("The run, or its take-over, if that has not ended and so goes on beside the fork"),
  agentChanged: z.boolean().describe("Whether its manifests differ from the run's"),
});

export type ForkPreview = z.infer<typeof forkPreview>;
export type RepeatedCall = z.infer<typeof repeatedCall>;

type Made = RepeatedCall & { slot?: Slot };
type Sent = { calls: Iterable<Made & { plan?: Plan }>; children: Iterable<RepeatedCall> };

/** What one run's steps have sent out, each thing once however often it was tried or taken over. */
async function sentBy(log: LogReader, { runId }: Run, counts: (frame: number) => boolean): Promise<Sent> {
  const [calls, children] = [new Map<string, Made & { plan?: Plan }>(), new Map<string, RepeatedCall>()];
  const [tops, inputs, asking] = [
    new Map<Node["key"], number>(),
    new Map<string, Slot | undefined>(),
    new Map<unknown, string>(),
  ];
  for await (const { events, plan } of log.everyCommit()) {
    for (const { type, owner, data = {}, slots } of events) {
      const node = owner && nodeAt(plan.program, owner.step);
      if (!node) continue;
      const { frame } = owner;
      if (type === "step.started" && !node.parent) tops.set(node.key, frame);
      if (!counts(tops.get(topOf(node).key) ?? 0)) continue;
      const [call, about] = [`${frame} ${data.toolCallId}`, { runId, stepPath: node.path }];
      if (type === "model.tool.requested") inputs.set(call, slots?.input);
      if (type === "approval.requested") asking.set(data.approvalId, call);
      if (type === "approval.resolved" && slots?.input) inputs.set(asking.get(data.approvalId) ?? "", slots.input);
      if (type === "model.tool.started")
        calls.set(`task ${data.taskId}`, { ...about, toolName: data.toolName, slot: inputs.get(call), plan });
      // A key that the engine makes is another in the fork, so only the manifest's own can stop a second effect.
      if (type === "webhook.attempt.started" && isUnkeyed(node.step as WebhookStep))
        calls.set(`frame ${frame}`, { ...about, method: data.method });
      if (type === "function.started" && data.effect === "irreversible") calls.set(`frame ${frame}`, about);
      // A sub-run's fork has its number, and its log.
      const { childRunId = "" } = type === "sub-run.started" ? data : {};
      if (childRunId) children.set(childRunId.replace(/^.*_/, ""), { ...about, runId: childRunId });
    }
  }
  return { calls: calls.values(), children: children.values() };
}

const isUnkeyed = (step: WebhookStep): boolean => effectOf({ ...step, retries: undefined }) === "irreversible";

/** The irreversible calls of a run and its sub-runs. `counts` picks among the frames of the steps that are in no loop. */
async function gatherCalls(
  engine: Engine,
  run: Run,
  counts: (frame: number) => boolean,
  into: ForkPreview,
  above = "",
): Promise<void> {
  const { host, table, isApart } = engine;
  const log = new LogReader(engine, run);
  const { calls, children } = await sentBy(log, run, counts);
  const effects = new Map<string, Tool["effect"]>();
  const add = async ({ slot, ...call }: Made): Promise<void> => {
    if (++into.repeatCount > MAX_CALLS) return;
    const isShown = slot && sizeOf(slot) <= SHOWN_INPUT_BYTES;
    const input = isShown ? await log.read((values) => values.get(slot)) : undefined;
    into.repeats.push({ ...call, stepPath: above + call.stepPath, input });
  };
  for (const { plan, ...call } of calls) {
    const { toolName = "" } = call;
    // A tool that cannot be asked about is taken to be irreversible.
    if (plan && !effects.has(toolName) && !(isApart && connectionOf(plan.program.manifest, toolName))) {
      const [tool] = await toolsNamed(host, plan.program.manifest, toolName, run.tenant).catch(() => []);
      effects.set(toolName, tool?.effect);
    }
    if ((effects.get(toolName) ?? "irreversible") === "irreversible") await add(call);
  }
  for (const call of children) {
    const child = await loadRun(table, { tenant: run.tenant, runId: call.runId });
    if (child) await gatherCalls(engine, child, () => true, into, `${above}${call.stepPath}/`);
    else await add({ ...call, unknown: true });
  }
}

/** The frames in which a run did what the fork does not keep. A step that was cancelled midway is in no record. */
const framesNotKept = ({ kept, history }: Original, inherits: Inheritance): number[] => [
  ...Object.entries(kept).flatMap(([id, { frame }]) => (own(inherits.kept, id) ? [] : frame)),
  ...history.cutOff,
];

/** What the steps that run again have done, in the original and in every fork that has gone on in its place. */
async function gatherRepeats(engine: Engine, planned: PlannedFork, into: ForkPreview): Promise<void> {
  const { inherits } = planned;
  // A take-over has the log and the frames of the run before it. A fork from a step numbers its own frames after `since`.
  const gatherLine = async (first: Original, last: Run, since: number): Promise<void> => {
    const line = last === first.run ? [first] : [first, await readOriginal(engine, last)];
    const frames = new Set(line.flatMap((one) => framesNotKept(one, inherits)).filter((frame) => frame > since));
    await gatherCalls(engine, last, (frame) => frames.has(frame), into);
    for (const runId of last.forkedTo ? [last.forkedTo] : (last.rerunBy ?? [])) {
      const fork = await loadRun(engine.table, { tenant: last.tenant, runId });
      if (fork && !fork.deleted)
        await gatherLine(
          await readOriginal(engine, fork),
          await lastOfLine(engine, fork),
          fork.fork?.after ?? first.run.serial,
        );
      else if (++into.repeatCount <= MAX_CALLS) into.repeats.push({ runId, stepPath: "", unknown: true });
    }
  };
  await gatherLine(planned.original, planned.last, 0);
}

/** Makes every check of a fork, and says what it would keep and what it would do a second time. */
export async function previewFork(engine: Engine, run: Run, request: ForkRequest): Promise<ForkPreview> {
  const planned = await planFork(engine, run, { request });
  const { original, inherits, settings, last } = planned;
  const manifests = ({ manifest, agents }: Settings): string => canonical([manifest, agents ?? {}]);
  const preview: ForkPreview = {
    kept: Object.entries(inherits.kept).flatMap(([name, { done }]) => (done ? name : [])),
    repeats: [],
    repeatCount: 0,
    goesOn: isFinal(last.status) || last.status === "failed" ? undefined : last.runId,
    agentChanged: manifests(settings) !== manifests(original.plan.settings),
  };
  if (request.from !== undefined) await gatherRepeats(engine, planned, preview);
  return preview;
}

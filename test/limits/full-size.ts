import { failureOf } from "../../packages/core/values/errors.ts";
import { LIMITS } from "../../packages/core/values/limits.ts";
import { Values } from "../../packages/core/values/slots.ts";
import { Stage } from "../simulation/stage.ts";
import { declare, forEach, manifestOf, say } from "../support/manifests.ts";
import { type Cases, fate, MB } from "./fate.ts";

const QUICK = { platform: "laptop", latencyMs: 0, sweeps: false, forgets: true } as const;

const times = (id: string, count: number, steps: object[], more = {}) => ({
  ...forEach("", steps, { maxIterations: count, outputMode: "final", ...more }),
  id,
});
const sub = (id: string, ...steps: object[]) => ({ id, type: "sub-run", manifest: manifestOf(steps) });

/** Two sub-runs that each use half of a limit, and then one step that passes it. */
async function inHalves(half: object, more: object): Promise<string> {
  const stage = new Stage(QUICK);
  const { runId, error } = await stage.run({ manifest: manifestOf([sub("first", half), sub("second", half), more]) });
  const { steps } = await stage.get(`/v1/runs/${runId}/steps`);
  return `${steps[0].status} and ${steps[1].status}, then ${error?.code}`;
}

const tasks = times("tasks", LIMITS.tasksPerRun / 2, [say("a")]);
const idle = (count: number) => times("idle", count, [say("never", { when: "false" })]);
const children = times("children", LIMITS.subRunsPerRun / 2 - 1, [sub("leaf")]);

/** Answers `SIZE n` with n bytes. */
const sized = {
  ...QUICK,
  model: ({ prompt }: { prompt: string }) => ({ text: "x".repeat(Number(/^SIZE (\d+)/.exec(prompt)?.[1] ?? 1)) }),
};
const make = (name: string, bytes: number) => say(name, { prompt: `SIZE ${bytes}`, outputVariable: name });

/** One condition reads three values of this size. */
const reading = (bytes: number) =>
  fate(
    {
      manifest: manifestOf([
        ...["a", "b", "c"].map((name) => make(name, bytes)),
        say("y"),
        say("z", { when: "a && b && c" }),
      ]),
    },
    sized,
  );

/** Loops spread their work over commits, so this limit is met only by adding to one directly. */
async function storing(bytes: number): Promise<string> {
  const values = new Values({} as never);
  try {
    for (const letter of "abcd") values.put(letter.repeat(32 * MB - 2));
    values.count(bytes - 128 * MB);
    return "stored";
  } catch (error) {
    return `${failureOf(error).code}: ${failureOf(error).message}`;
  }
}

/** The limits that take longest to reach. */
export const FULL_SIZE: Cases = {
  "100,000 tasks in a tree, and one more": [
    () => inHalves(tasks, say("last")),
    /^completed and completed, then TASK_LIMIT_EXCEEDED/,
  ],
  "1,000,000 iterations in a tree, and one more": [
    () => inHalves(idle(500_000), idle(1)),
    /^completed and completed, then ITERATION_LIMIT_EXCEEDED/,
  ],
  "10,000 sub-runs in a tree, and one more": [
    () => inHalves(children, sub("last")),
    /^completed and completed, then SUB_RUN_LIMIT_EXCEEDED/,
  ],

  "a step that reads just under 64 MB": [() => reading(Math.floor((64 * MB) / 3) - 1000), /^completed/],
  "a step that reads just over 64 MB": [() => reading(Math.ceil((64 * MB) / 3)), /^failed VALUE_TOO_LARGE: .*64 MB/],
  "a commit of 128 MB": [() => storing(128 * MB), /^stored/],
  "a commit one byte over 128 MB": [() => storing(128 * MB + 1), /^VALUE_TOO_LARGE: .*128 MB/],
  "64 sub-runs at once, each with 4 MB of variables": [
    () => {
      const child = { id: "child", type: "sub-run", manifest: manifestOf([], declare({ big: "", index: 0 })) };
      return fate(
        { manifest: manifestOf([make("big", 4 * MB), times("each", 64, [child], { concurrency: 64 })]) },
        sized,
      );
    },
    /^completed/,
  ],
  "an answer of 2,000,000 nodes": [
    () =>
      fate(
        { manifest: manifestOf([say("a", { outputSchema: {} }), say("b")]) },
        { model: ({ prompt }) => ({ text: prompt === "a" ? `[${"{},".repeat(1_999_998)}{}]` : "done" }) },
      ),
    /^completed/,
  ],
  "32 prompts of 30 MB at once": [
    () => {
      const ask = say("ask", { prompt: "{{ index }}{{ big }}" });
      return fate(
        { manifest: manifestOf([make("big", 30 * MB), times("each", 32, [ask], { concurrency: 32 })]) },
        sized,
      );
    },
    /^completed/,
  ],
  "a list of 30 runs that each hold 3 MB": [
    async () => {
      const stage = new Stage(QUICK);
      const manifest = manifestOf([say("a", { prompt: "{{ text }}" })], declare({ text: "x".repeat(MB - 100) }));
      for (let n = 0; n < 30; n++) await stage.run({ manifest, metadata: { note: `${n}`.padEnd(2 * MB) } });
      let [runs, largest] = [0, 0];
      for (let after: string | undefined = ""; after !== undefined; ) {
        const page: any = await stage.get(`/v1/runs?limit=100${after && `&after=${encodeURIComponent(after)}`}`);
        [runs, largest, after] = [runs + page.runs.length, Math.max(largest, JSON.stringify(page).length), page.next];
      }
      return `${runs} runs, in pages of ${Math.floor(largest / MB)} MB`;
    },
    /^30 runs, in pages of 4 MB$/,
  ],
};

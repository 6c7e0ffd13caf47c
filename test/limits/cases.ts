import { LIMITS } from "../../packages/core/values/limits.ts";
import { Stage, usesTools } from "../simulation/stage.ts";
import { declare, forEach, gate, manifestOf, say, sayEach } from "../support/manifests.ts";
import { type Cases, fate, MB } from "./fate.ts";

const nested = (levels: number): string => `${"[".repeat(levels)}${"]".repeat(levels)}`;
const hello = manifestOf([say("hello")]);
const withMetadata = (text: string) => `{"manifest":${JSON.stringify(hello).slice(0, -1)},"metadata":{"a":${text}}}}`;
const ofSize = (bytes: number) => JSON.stringify({ manifest: hello }).padEnd(bytes);
const ofNodes = (nodes: number) => withMetadata(JSON.stringify(Array(nodes - 12).fill(0)));

const subRuns = (depth: number): object =>
  depth ? manifestOf([{ id: "sub", type: "sub-run", manifest: subRuns(depth - 1) }]) : hello;

/** Steps that refer to a variable of 1 MB. */
const withBig = (step: object) => ({ manifest: manifestOf([step], declare({ big: "x".repeat(MB) })) });
const MANY = "{{big}}".repeat(20_000);
const hook = (more: object) => ({ id: "hook", type: "webhook", url: "https://shop.test/", ...more });
const useTool = { manifest: manifestOf([say("work", { tools: ["read"] })]) };

const TOO_SLOW = /^failed CONDITION_TOO_SLOW/;
const TOO_LARGE = /^failed VALUE_TOO_LARGE: .*32 MB/;

const listOf = (nodes: number): string => `[${"0,".repeat(nodes - 2)}0]`;
const answerOf = (text: string) =>
  fate({ manifest: manifestOf([say("a", { outputSchema: {} }), say("b")]) }, { model: () => ({ text }) });

/** A condition that compares each pair of a list's items. */
const pairsOf = (count: number) =>
  fate({
    manifest: manifestOf(
      [say("a", { when: "rows[.n < rows[.n >= 0].length].length > 0" })],
      declare({ rows: Array.from({ length: count }, (_, n) => ({ n })) }),
    ),
  });

export const CASES: Cases = {
  "a request of 4 MB": [() => fate(ofSize(4 * MB)), /^completed/],
  "a request one byte over 4 MB": [() => fate(ofSize(4 * MB + 1)), /^413 REQUEST_TOO_LARGE: .*4 MB/],
  "a manifest of 128 levels": [() => fate(withMetadata(nested(126))), /^completed/],
  "a manifest of 129 levels": [() => fate(withMetadata(nested(127))), /^400 MANIFEST_INVALID: .*128 levels/],
  "a manifest of 200,000 levels": [() => fate(withMetadata(nested(200_000))), /^400 MANIFEST_INVALID: .*128 levels/],
  "a manifest of 100,000 nodes": [() => fate(ofNodes(100_000)), /^completed/],
  "a manifest of 100,001 nodes": [() => fate(ofNodes(100_001)), /^400 MANIFEST_INVALID: .*100000 nodes/],
  "a variable of 200,000 levels": [
    () => fate(`{"manifest":${JSON.stringify(hello)},"variables":[{"key":"a","value":${nested(200_000)}}]}`),
    /^400 REQUEST_INVALID: .*128 levels/,
  ],
  "sub-runs 8 deep": [() => fate({ manifest: subRuns(8) }), /^completed/],
  "sub-runs 9 deep": [() => fate({ manifest: subRuns(9) }), /^failed SUB_RUN_TOO_DEEP: .*limit of 8/],
  "65 branches": [
    () => fate({ manifest: manifestOf(sayEach(65)), execution: { mode: "parallel", maxConcurrency: 65 } }),
    /^400 REQUEST_INVALID: execution.maxConcurrency.*64/,
  ],
  "65 iterations at once": [
    () => fate({ manifest: manifestOf([forEach("rows", [say("a")], { concurrency: 65 })]) }),
    /^400 REQUEST_INVALID: .*concurrency.*64/,
  ],
  "64 iterations at once, each with 64 of its own": [
    async () => {
      const wide = (steps: object[]) => forEach("", steps, { maxIterations: 64, concurrency: 64 });
      const { approvals } = await new Stage().run({ manifest: manifestOf([wide([wide([gate("ask")])])]) });
      return `${approvals.length} branches`;
    },
    /^64 branches$/,
  ],
  "8 sub-runs at once, each with 9 iterations at once": [
    async () => {
      const wide = (n: number, step: object) => manifestOf([forEach("", [step], { maxIterations: n, concurrency: n })]);
      const manifest = wide(8, { id: "sub", type: "sub-run", manifest: wide(9, gate("ask")) });
      return `${(await new Stage({ latencyMs: 0 }).run({ manifest })).approvals.length} branches`;
    },
    /^64 branches$/,
  ],
  "a condition on 250,000 pairs": [() => pairsOf(500), /^completed: "a"/],
  "a condition on 400,000,000 pairs": [() => pairsOf(20_000), TOO_SLOW],
  "501 submissions in one instant": [
    async () => {
      const stage = new Stage({ latencyMs: 0 });
      const submit = () => stage.fetch("POST", "/v1/runs", { agent: { ref: "nobody" } });
      const answers: Response[] = [];
      for (let n = 0; n < 501; n++) answers.push(await stage.during(submit()));
      const first = answers.findIndex(({ status }) => status === 429);
      return `${first + 1}: ${await answers[first]?.text()}`;
    },
    /^501: .*RATE_LIMITED.*500 submissions a second/,
  ],

  "a model's answer one byte over 32 MB": [
    () => fate({ manifest: hello }, { model: () => ({ text: "界".repeat((LIMITS.valueBytes + 1) / 3) }) }),
    TOO_LARGE,
  ],
  "a tool's result over 32 MB": [
    () => fate(useTool, { tools: { read: { output: "x".repeat(32 * MB) } }, model: usesTools("read") }),
    /^completed: .*VALUE_TOO_LARGE.*32 MB/,
  ],
  "a template that multiplies itself in a loop": [
    () => {
      const grow = say("grow", { prompt: "{{text}}".repeat(64), outputVariable: "text" });
      const loop = forEach("", [grow], { maxIterations: 1000, outputMode: "final" });
      return fate({ manifest: manifestOf([loop], declare({ text: "xxx" })) });
    },
    TOO_LARGE,
  ],
  "a loop's results over 32 MB": [
    () => fate(withBig(forEach("", [say("a", { prompt: "{{big}}" })], { maxIterations: 1000 }))),
    TOO_LARGE,
  ],
  "20 GB in a prompt": [() => fate(withBig(say("a", { prompt: MANY }))), TOO_LARGE],
  "20 GB over the messages of a prompt": [
    () => {
      const content = Array(1000).fill({ type: "text", text: "{{big}}".repeat(20) });
      return fate(withBig({ id: "a", type: "prompt", messages: [{ role: "user", content }] }));
    },
    TOO_LARGE,
  ],
  "20 GB in an approval": [() => fate(withBig(gate("a", { prompt: MANY }))), TOO_LARGE],
  "20 GB in a webhook's body": [() => fate(withBig(hook({ body: Array(20_000).fill("{{big}}") }))), TOO_LARGE],
  "a sum of 1 GB in a condition": [() => fate(withBig(say("a", { when: `${"big+".repeat(1000)}1` }))), TOO_SLOW],
  "a list of 1 GB in a condition": [
    () => fate(withBig(say("a", { when: `[${"big,".repeat(1000)}1] > 1` }))),
    TOO_LARGE,
  ],
  "5 GB in a sub-run's variables": [
    () => {
      const keys = Array.from({ length: 5000 }, (_, n) => `v${n}`);
      const manifest = { ...hello, variables: keys.map((key) => ({ key, type: "string" })) };
      const variableMappings = Object.fromEntries(keys.map((key) => [key, "big"]));
      return fate(withBig({ id: "a", type: "sub-run", manifest, variableMappings }));
    },
    TOO_LARGE,
  ],

  "an answer of 2,000,001 nodes": [() => answerOf(listOf(2_000_001)), /^failed .*2000000 nodes/],
  "an answer of 200,000 levels": [
    () =>
      fate({ manifest: manifestOf([say("a", { outputSchema: {} })]) }, { model: () => ({ text: nested(200_000) }) }),
    /^failed MODEL_OUTPUT_INVALID: .*128 levels/,
  ],
  "a tool's result of 200,000 levels": [
    () => fate(useTool, { tools: { read: { output: JSON.parse(nested(200_000)) } }, model: usesTools("read") }),
    /^completed: .*TOOL_RESULT_INVALID/,
  ],
  "a webhook's answer of 200,000 levels, which stays text": [
    () => fate({ manifest: manifestOf([hook({})]) }, { web: () => ({ body: nested(200_000) }) }),
    /^completed: "\[\[/,
  ],
  "a loop's source of 200,000 levels, which stays text": [
    () => fate({ manifest: manifestOf([forEach("rows", [say("a")])], declare({ rows: nested(200_000) })) }),
    /^completed: "a"/,
  ],

  "the key __proto__ in a manifest": [() => fate(withMetadata('{"__proto__":{"polluted":1}}')), /^400 .*__proto__/],
  "a variable named constructor": [
    () => fate({ manifest: manifestOf([say("a", { outputVariable: "constructor" })]) }),
    /^400 .*outputVariable.*constructor/,
  ],
  "an item variable that goes through __proto__": [
    () => fate({ manifest: manifestOf([forEach("", [say("a")], { itemVariable: "a.__proto__.polluted" })]) }),
    /^400 .*itemVariable.*__proto__/,
  ],
  "an agent named constructor": [() => fate({ agent: { ref: "constructor" } }), /^400 AGENT_NOT_FOUND/],
  "templates and conditions that reach for prototypes": [
    () => {
      const prompt = "<{{row.constructor.name}}{{row.toString}}{{row.__proto__}}>";
      const step = say("a", { prompt, when: '!row["constructor"] && !row["__proto__"] && !row["toString"]' });
      return fate({ manifest: manifestOf([step], declare({ row: {} })) });
    },
    /^completed: "<>"$/,
  ],
  "the key __proto__ in a webhook's answer, which is data": [
    () => {
      const steps = [
        hook({ outputVariable: "got" }),
        say("a", { prompt: "<{{got.polluted}}> {{got.__proto__.polluted}}" }),
      ];
      return fate({ manifest: manifestOf(steps) }, { web: () => ({ body: '{"__proto__":{"polluted":1}}' }) });
    },
    /^completed: "<> 1"$/,
  ],
};

import { expect, test } from "vitest";
import { formatPath } from "../values/errors.ts";
import { nameIssues } from "./check-names.ts";

const problems = (...steps: object[]) =>
  nameIssues({ schemaVersion: "1.0", variables: [{ key: "order", type: "object" }], steps } as any).map(
    ({ path, message }) => `${formatPath(path)}: ${message}`,
  );

const ask = (more: object) => ({ id: "a", type: "prompt", ...more });
const hook = (more: object) => ({ id: "a", type: "webhook", url: "https://shop.test/", ...more });
const loop = (fields: object, ...steps: object[]) => ({ id: "l", type: "loop", loop: fields, steps });

test.each([
  ["prompt", ask({ prompt: "{{ ordr.id }}" })],
  ["systemPrompt", ask({ systemPrompt: "{{ordr}}" })],
  ["messages[0].content[0].text", ask({ messages: [{ role: "user", content: [{ type: "text", text: "{{ordr}}" }] }] })],
  ["when", ask({ when: "ordr.total > 5" })],
  ["when", ask({ when: "{{ ordr.total }} > 5" })],
  ["when", ask({ when: "Order.total > 5" })],
  ["prompt", { id: "a", type: "approval", prompt: "{{ ordr }}" }],
  ["url", hook({ url: "https://shop.test/{{ ordr.id }}" })],
  ["body.lines[0]", hook({ body: { lines: ["{{ ordr }}"] } })],
  ["idempotencyKey", hook({ idempotencyKey: "{{ ordr.id }}" })],
  ["loop.source", loop({ source: "ordr.lines" })],
  ["loop.goal", loop({ goal: "ordr.done" })],
  ["variableMappings.id", { id: "a", type: "sub-run", manifestRef: "b", variableMappings: { id: "ordr.id" } }],
])("a misspelt name in %s is found, with the nearest", (field, step) => {
  expect(problems(step)).toEqual([expect.stringContaining(`steps[0].${field}: Nothing declares or writes`)]);
  expect(problems(step)[0]).toContain('Did you mean "order"');
});

test("a sub-run does not have its parent's names, and a contract's check has only the output", () => {
  const sub = { id: "s", type: "sub-run", manifest: { steps: [ask({ prompt: "{{ order }}" })] } };
  expect(problems(sub, ask({ contract: { check: "total > 1" } }), loop({}, ask({ prompt: "{{ loop.idx }}" })))).toEqual(
    [
      expect.stringMatching(/^steps\[0\].manifest.steps\[0\].prompt: Nothing declares/),
      expect.stringContaining("Write output.total"),
      expect.stringContaining('loop has no "idx"'),
    ],
  );
});

test("what steps and loops write, what is built in, and braces that hold no name all pass", () => {
  const inner = ask({
    prompt: '{{ ROW.sku }} {{ index }} {{ loop.previous.output }} {{ later }} {{ messages.last.text }} {{"a": 1}}',
    when: "order.lines[.qty > 1].length > 0",
  });
  expect(
    problems(loop({ source: "order.lines", itemVariable: "row" }, inner), ask({ outputVariable: "later" })),
  ).toEqual([]);
});

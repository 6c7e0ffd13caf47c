import { expect, onTestFinished, test } from "vitest";
import { InProcessExecutionEngine } from "../../packages/sdk/index.ts";
import { scriptedModel } from "../../packages/sdk/testing.ts";
import { manifestOf, say } from "../support/manifests.ts";

const pattern = "^(a+)+$";
const ENDLESS = `${"a".repeat(60)}!`;

/** The deadline is kept on the real clock, so these run on a real engine. */
async function run(step: object, reply: any) {
  const tools = [
    { name: "find", description: "Finds", input: { properties: { text: { pattern } } }, execute: () => 1 },
  ];
  const model = scriptedModel(({ toolResults }) => (toolResults.length ? JSON.stringify(toolResults) : reply));
  const engine = new InProcessExecutionEngine({ tools, providers: { mock: model } });
  onTestFinished(() => engine.close());
  const body = { manifest: manifestOf([say("a", step)]) };
  return engine.api.request<any>("POST", "/v1/runs", { body, query: { wait: 25 } });
}

test.each([
  ["a contract", { contract: { outputExcludes: { pattern } } }, ENDLESS],
  ["an output schema", { outputSchema: { type: "string", pattern } }, JSON.stringify(ENDLESS)],
  ["a tool's schema", { tools: ["find"] }, { toolCalls: [{ name: "find", input: { text: ENDLESS } }] }],
])("a pattern in %s that would run for ever is stopped", async (_, step, reply) => {
  const { error, output } = await run(step, reply);
  expect(error?.message ?? output).toMatch(/took too long/);
});

test("a pattern keeps look-behind and back-references", async () => {
  const contract = { outputIncludes: { pattern: "(?<=total )(\\d)\\1", flags: "i" } };
  const ends = [await run({ contract }, "Total 77"), await run({ contract }, "Total 78")];
  expect(ends.map(({ stopReason }) => stopReason)).toEqual(["completed", "contract_failed"]);
});

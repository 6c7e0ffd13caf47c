import assert from "node:assert/strict";
import { test } from "node:test";
import { ExecutionClient, InProcessExecutionEngine } from "stepwell";
import { testClock } from "stepwell/testing";

async function mailSent(ref) {
  const clock = testClock();
  const configuration = { agents: "./agents", module: "./app.ts" };
  const client = new ExecutionClient(new InProcessExecutionEngine({ configuration, clock }));
  const variables = { invoice: "in_example" };
  const run = await client.submit({ agent: { ref }, variables, model: "offline/writer" });
  await client.approve(run, (await client.wait(run)).approvals[0].id);
  return { clock, client, run };
}

for (const agent of ["collect", "collect-in-code"]) {
  test(`${agent}: a customer who pays within the week is not reminded`, async () => {
    const { clock, client, run } = await mailSent(agent);
    await clock.advance("6d");
    await client.signal("invoice.paid", { key: "in_example", data: 4900 });
    assert.deepEqual((await client.follow(run)).result.output, { received: true, name: "invoice.paid", data: 4900 });
  });

  test(`${agent}: one who does not is reminded after it`, async () => {
    const { clock, client, run } = await mailSent(agent);
    await clock.advance("7d");
    assert.match((await client.follow(run)).result.output.text, /still open/);
  });
}

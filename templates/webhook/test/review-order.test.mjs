import assert from "node:assert/strict";
import { test } from "node:test";
// This lets Node import TypeScript.
import "stepwell/register";
import { testProject } from "stepwell/testing";

const app = await import("../app.ts");

const order = { id: "A-1001", customer: "ann@example.com", total: 49 };

const shop = () =>
  testProject({
    module: app,
    tools: { past_orders: () => ({ count: 7 }) },
    model({ prompt }) {
      assert.match(prompt, /ordered 7 times/);
      return "Add a thank-you card.";
    },
    webhooks: { "POST */shipments": { shipment: "S-1" } },
  });

test("an order that is delivered twice is shipped once", async () => {
  const project = await shop();
  const delivery = await project.trigger("new-order", order);
  await project.trigger("new-order", order);

  assert.deepEqual((await project.settled(delivery)).output, { shipment: "S-1" });
  assert.deepEqual(
    project.requests.map(({ body }) => body),
    [{ order: "A-1001", note: "Add a thank-you card." }],
  );
});

test("a large order waits for a person", async () => {
  const project = await shop();
  const delivery = await project.trigger("new-order", { ...order, total: 5000 });
  assert.equal(project.requests.length, 0);

  assert.equal((await project.decide(delivery, true)).status, "completed");
});

import assert from "node:assert/strict";
import { test } from "node:test";
// This lets Node import TypeScript.
import "stepwell/register";
import { testProject } from "stepwell/testing";

const app = await import("../app.ts");

test("the agent looks up the time before it greets", async () => {
  const project = await testProject({
    module: app,
    model: [
      { toolCalls: [{ name: "local_time", input: { timeZone: "Asia/Kolkata" } }] },
      ({ toolResults }) => `Hello! It is ${toolResults[0].output}.`,
    ],
  });

  const run = await project.run("hello");

  assert.equal(run.status, "completed");
  assert.match(run.output, /It is \d\d:\d\d/);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { Runner } from "stepwell";
// This lets Node import TypeScript.
import "stepwell/register";
import { testProject } from "stepwell/testing";

const app = await import("../app.ts");

test("the assistant knows the user's name in a later conversation", async () => {
  const project = await testProject({
    module: app,
    model: [{ toolCalls: [{ name: "remember_name", input: { name: "Ann" } }] }, "Hello, Ann.", "You are Ann."],
  });
  const runner = new Runner({ app: app.app, engine: project.engine });

  for (const text of ["I am Ann.", "Who am I?"])
    for await (const event of runner.runEphemeral({ userId: "ann", newMessage: { role: "user", parts: [{ text }] } }))
      assert.equal(event.errorMessage, undefined);

  assert.match(JSON.stringify(project.model.calls[2].messages[0]), /if you know it: Ann/);
});

import assert from "node:assert/strict";
import { test } from "node:test";
// This lets Node import TypeScript.
import "stepwell/register";
import { testProject } from "stepwell/testing";

const app = await import("../app.ts");

const email = "ann@example.com";

async function welcomed() {
  const mails = [];
  const tools = { send_mail: ({ text }) => mails.push(text) };
  const project = await testProject({ module: app, model: ["Welcome!"], tools });
  return { project, mails, run: await project.run("welcome", { variables: { email } }) };
}

test("someone who logs in gets only the welcome", async () => {
  const { project, mails, run } = await welcomed();
  await project.signal("login", { key: email });
  assert.equal((await project.settled(run)).output, "active");
  assert.deepEqual(mails, ["Welcome!"]);
});

test("someone who stays away is reminded after three days", async () => {
  const { project, mails, run } = await welcomed();
  await project.advance("3d");
  assert.equal((await project.settled(run)).output, "reminded");
  assert.equal(mails.length, 2);
});

import assert from "node:assert/strict";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { AgentRuntime, InMemoryRunner, LlmAgent } from "../../packages/sdk/index.ts";
import { scriptedModel, type TestProjectOptions, testProject } from "../../packages/sdk/testing.ts";
import { folderWith } from "../support/cli.ts";
import { manifestOf, say } from "../support/manifests.ts";

const FILES = {
  "stepwell.config.yaml": {
    providers: { house: { driver: "openai-compatible", baseURL: { env: "HOUSE_URL" }, apiKey: { env: "HOUSE_KEY" } } },
    connections: {
      erp: { driver: "http", url: { env: "ERP_URL" }, auth: { type: "bearer", token: { env: "ERP_TOKEN" } } },
    },
    triggers: { issue: { source: "github", secret: { env: "HOOK" }, when: 'event == "issues"', agent: "job" } },
    schedules: { nightly: { cron: "0 2 * * *", agent: "job" } },
  },
  "agents/job.yaml": {
    ...manifestOf([
      say("write"),
      { id: "mail", type: "tool", tool: "mail" },
      { id: "post", type: "webhook", connection: "erp", url: "/orders" },
    ]),
    model: "house/any",
  },
};

const mail = { name: "mail", description: "", input: {}, execute: () => assert.fail("The real tool ran.") };

async function project(options: TestProjectOptions = {}) {
  const config = join(folderWith(FILES), "stepwell.config.yaml");
  const usual = { model: () => "Hello", tools: { mail: () => "sent" }, webhooks: { "POST */orders": { id: 7 } } };
  const made = await testProject({ config, module: { tools: [mail] }, ...usual, ...options });
  onTestFinished(() => made.close());
  return made;
}

test("a trigger is fired with no signature, and its run meets only stand-ins", async () => {
  const shop = await project();
  expect(await shop.trigger("issue", { n: 1 }, { event: "push" })).toMatchObject({ outcome: "filtered" });
  expect((await shop.settled(await shop.trigger("issue", { n: 2 }, { event: "issues" }))).output).toEqual({ id: 7 });
  expect(shop.requests).toMatchObject([
    { url: "https://erp-url.test/orders", headers: { authorization: "Bearer test-erp-token" } },
  ]);
});

test("the clock fires a schedule", async () => {
  const shop = await project({ now: "2030-01-01T12:00:00Z" });
  await shop.advance("2d");
  expect(shop.model.calls).toHaveLength(2);
});

test("a stub may answer with a status", async () => {
  const shop = await project({ webhooks: { "*": new Response("Closed", { status: 403 }) } });
  expect((await shop.run("job")).error?.message).toContain("403. Closed");
});

test.each([
  ["a reply", { model: ({ prompt }) => assert.equal(prompt, "other") as never }, /other/],
  ["a replaced tool", { tools: { mail: () => expect(1).toBe(2) } }, /expected 1 to be 2/],
  ["a stub", { webhooks: { "*": ({ method }) => assert.equal(method, "PUT") } }, /PUT/],
  ["a request with no stub", { webhooks: {} }, /Add to webhooks: "POST https:\/\/erp-url.test\/orders"/],
])("an assertion that fails in %s is thrown to the test", async (_, options, message) => {
  await expect((await project(options)).run("job")).rejects.toThrow(message);
});

test("a misspelt tool is refused", () =>
  expect(project({ tools: { mial: () => 1 } })).rejects.toThrow('Did you mean "mail"?'));

test("with a scripted model alone, an assertion reaches the caller too, and any other error only fails the call", async () => {
  const providers = (error: () => never) => ({ providers: { mock: scriptedModel(error) }, log() {} });
  const asserting = providers(() => assert.fail("Wrong prompt"));
  const agents = { a: manifestOf([say("a")]) };
  await expect(new AgentRuntime({ agents, ...asserting }).execute("a", "Go")).rejects.toThrow("Wrong prompt");
  const runner = new InMemoryRunner({ agent: new LlmAgent({ name: "a", model: "mock/any" }), ...asserting });
  const talk = async () => {
    for await (const _ of runner.runEphemeral({ userId: "u", newMessage: { parts: [{ text: "Hi" }] } }));
  };
  await expect(talk()).rejects.toThrow("Wrong prompt");
  const broken = providers(() => JSON.parse("{") as never);
  expect((await new AgentRuntime({ agents, ...broken }).execute("a", "Go")).error?.code).toBe("MODEL_FAILED");
});

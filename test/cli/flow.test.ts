import { expect, it } from "vitest";
import { folderWith, startCommand } from "../support/cli.ts";
import { gate, manifestOf } from "../support/manifests.ts";

async function stepwell(cwd: string, words: string, input?: string) {
  return startCommand(cwd, words.split(" "), { input }).ended;
}

it("limits a tenant, and keeps its provider key without showing it", async () => {
  const cwd = folderWith({ "job.json": manifestOf([gate("ask")]) });
  await stepwell(cwd, "tenants create acme");
  await stepwell(cwd, "tenants limit acme --concurrent-runs 3 --monthly-model-cost-usd 20");
  expect((await stepwell(cwd, "tenants limit acme --concurrent-runs none")).stdout).toBe(
    "acme: runs at once: no limit. Model cost a month: $20.\n",
  );
  const set = await stepwell(cwd, "provider-keys set openai --tenant acme", "sk-own\r\n");
  const listed = await stepwell(cwd, "provider-keys --tenant acme");
  expect(listed.stdout).toContain("openai");
  expect(JSON.stringify([set, listed])).not.toContain("sk-own");
  await stepwell(cwd, "provider-keys delete openai --tenant acme");
  expect((await stepwell(cwd, "provider-keys --tenant acme")).stdout).not.toContain("openai");
  expect(JSON.parse((await stepwell(cwd, "queues --all --format json")).stdout)).toEqual({ queues: [] });
});

it("says that a run waits in a queue, and lists that queue", async () => {
  const cwd = folderWith({ "job.json": manifestOf([gate("ask")], { id: "job", flow: { concurrency: { limit: 1 } } }) });
  await stepwell(cwd, "run job.json");
  const second = startCommand(cwd, ["run", "job.json"]);
  await second.prints(/queued \(waiting in a concurrency queue\)/);
  expect((await stepwell(cwd, "queues")).stdout).toMatch(/concurrency +job\b.* 1 /);
  expect((await second.interrupt()).stderr).toContain("cancelled");
});

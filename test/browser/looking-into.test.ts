import { sign } from "@octokit/webhooks-methods";
import { expect, it } from "vitest";
import { startCluster } from "../process/cluster.ts";
import { SECRETS } from "../support/backend.ts";
import { call, declare, forEach, gate, manifestOf, say, sayEach, waitFor } from "../support/manifests.ts";
import { never, until } from "../support/waiting.ts";
import { expectText, PHONE, photograph, press, runPlace, useBrowser } from "./console.ts";

const open = useBrowser();

it("shows a run's input and an iteration's item, and opens a sub-run's row from its address", async () => {
  const { api } = await (await startCluster()).serve();
  const each = forEach("topics", [say("write", { prompt: "{{ item }}" })]);
  const steps = [
    each,
    { id: "review", type: "sub-run", manifest: manifestOf([say("judge")]) },
    say("last", { outputVariable: "topics" }),
  ];
  const manifest = manifestOf(steps, declare({ topics: [] }));
  const { runId } = await api.run({ manifest, variables: { topics: ["tides", "wells"] } });
  const page = await open(api, runPlace(runId));
  await expectText(page.getByRole("region", { name: "Input" })).toBe("Input topics 0 tides 1 wells");
  const elsewhere = async () => (await open(api, new URL(page.url()).hash)).getByRole("complementary");

  await page.getByRole("treeitem", { name: "Iteration 2" }).click();
  await expectText(await elsewhere()).toMatch(/^Iteration 2 .*Item wells Result echo\(wells\)/);
  await page.getByRole("treeitem", { name: "Sub-run" }).getByRole("button").click();
  await page.getByRole("treeitem", { name: "judge" }).click();
  await expectText(await elsewhere()).toMatch(/^judge .*echo\(judge\)/);
});

it("marks failing callbacks, and resends once for a double click", async () => {
  const { web, serve } = await startCluster();
  const { api } = await serve();
  web.rule = () => ({ status: 410 });
  await api.run({
    manifest: manifestOf(sayEach(1), { id: "desk" }),
    callback: { url: web.url, events: ["run.completed"] },
  });
  const page = await open(api);
  await expectText(page.getByRole("table")).toContain("Callbacks failing");
  await page.getByRole("link", { name: "desk" }).click();
  await page.getByRole("link", { name: "See the attempts" }).click();
  await page.reload();
  web.rule = () => ({ status: 200 });
  await page.getByRole("button", { name: "Resend" }).dblclick({ delay: 60 });
  await page.getByText("Its callbacks are failing").waitFor({ state: "detached" });
  expect(web.requests).toHaveLength(2);
});

it("points from a sub-run that is out of budget to its parent, and shows where a tool threw", async () => {
  const { web, serve } = await startCluster();
  const { api } = await serve();
  web.rule = () => ({ status: 403 });
  const steps = [{ id: "inner", type: "sub-run", manifest: manifestOf(sayEach(2)) }];
  const { runId } = await api.run({ manifest: manifestOf(steps, { id: "outer" }), budget: { maxTotalTokens: 10 } });
  const child = (await api.get("/v1/runs")).runs.find((run) => run.parentRunId === runId);
  const page = await open(api, runPlace(child.runId));
  await page.getByText("Its budget comes from its parent run").waitFor();
  await page.getByRole("link", { name: "Open its parent" }).click();
  await page.getByRole("heading", { name: "outer", level: 1 }).waitFor();

  const thrown = await open(
    api,
    runPlace((await api.run({ manifest: manifestOf([call("mail", { to: "ada" })]) })).runId),
  );
  await thrown.getByRole("treeitem", { name: "mail" }).last().click();
  await expectText(thrown.getByRole("region", { name: "Thrown at" })).toMatch(/app\.ts:\d+/);
});

it("shows a queue, sends a signal by its key, and leads from a turn to its conversation", async () => {
  const { model, serve } = await startCluster();
  const { api } = await serve();
  const waiting = await api.run({ manifest: manifestOf([waitFor("paid", "A")]) });
  const page = await open(api);
  await press(page, "Send a signal");
  await page.getByLabel("Name").fill("paid");
  await page.getByLabel("Key").fill("A");
  await page.getByLabel("Data text").fill("{ amount: 4 }");
  await press(page, "Send the signal");
  await expectText(page.getByRole("alert")).toContain("is not JSON");
  await page.getByLabel("Data text").fill('{ "amount": 4 }');
  await press(page, "Send the signal");
  await until(async () => (await api.get(`/v1/runs/${waiting.runId}`)).output?.data.amount === 4);

  await api.ok("POST", "/v1/sessions", { appName: "shop", userId: "u/1", sessionId: "s 1" });
  const turn = (text: string) =>
    api.ok("POST", "/v1/sessions/shop/u%2F1/s%201/turns", {
      agent: { ref: "desk" },
      newMessage: { role: "user", parts: [{ text }] },
    });
  await api.settled((await turn("Hello <b>there</b>")).runId);
  model.rule = never;
  await api.ok("PATCH", "/v1/tenants/default", { limits: { concurrentRuns: 1 } });
  await api.submit({ manifest: manifestOf(sayEach(1)) });
  const queued = await turn("Held");
  await page.getByRole("link", { name: "Queues" }).click();
  await expectText(page.getByRole("table", { name: "Queues" })).toMatch(/Tenant 1 /);
  await photograph(page, "queues");
  await page.getByRole("table").getByRole("link").click();
  await expectText(page.getByRole("list", { name: "Waits" })).toContain("runs ahead of it");
  expect(page.url()).toContain(queued.runId);
  await press(page, "Input");
  await page.getByRole("link", { name: "Open the conversation" }).click();
  await expectText(page.getByRole("list", { name: "Conversation" })).toMatch(
    /user .*Hello <b>there<\/b> desk .*echo\(.*Held/,
  );
  await photograph(page, "session");
  await page.getByRole("link", { name: "shop" }).click();
  await expectText(page.getByRole("table")).toContain("s 1 u/1");
});

it("fits every page on a phone, with a delivery's whole reason and the chart's labels apart", async () => {
  const { api } = await (await startCluster()).serve();
  const deliver = async (action: string, secret = SECRETS.GITHUB_SECRET) => {
    const body = JSON.stringify({ action, issue: { title: "Crash" } });
    await api.call("POST", "/v1/hooks/issue", body, {
      "x-hub-signature-256": await sign(secret, body),
      "x-github-delivery": action,
    });
  };
  await deliver("closed");
  await deliver("forged", "wrong");
  await deliver("opened");
  await api.newTenant({ id: "a-tenant-with-a-long-name" });
  const { runId } = await api.run({ manifest: manifestOf([say("a"), gate("ask")]) });

  const page = await open(api, "#/triggers", PHONE);
  await expectText(page.getByRole("table")).toMatch(/Started.*Failed.*Filtered.*since body\.action is "closed"/);
  await page.getByLabel("Search").fill("CLOSED");
  await page.keyboard.press("Enter");
  await page.reload();
  await expectText(page.getByRole("table")).toMatch(/^Filtered/);

  const pages = [
    "runs",
    "approvals",
    "triggers",
    "schedules",
    "queues",
    "sessions?app=shop",
    "account",
    "tenants",
    `run?id=${runId}`,
    "usage",
  ];
  for (const name of pages) {
    await page.goto(`${api.url}/#/${name}`);
    await page.locator("main :is(.card, .empty)").first().waitFor();
    const overflowing = await page
      .locator("html, main, .table, td.prose")
      .evaluateAll((all) =>
        all.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.outerHTML.slice(0, 40)),
      );
    expect.soft(overflowing, name).toEqual([]);
    await photograph(page, `phone ${name.split("?")[0]}`);
  }
  const labels = await page
    .locator(".chart small:visible")
    .evaluateAll((all) => all.map((one) => one.getBoundingClientRect().toJSON()));
  expect(labels.length).toBeGreaterThan(1);
  for (const [at, { left }] of labels.slice(1).entries()) expect(left).toBeGreaterThan(labels[at].right);
});

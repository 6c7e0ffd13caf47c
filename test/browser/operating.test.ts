import { json } from "node:stream/consumers";
import { sign } from "@octokit/webhooks-methods";
import { expect, it } from "vitest";
import { startCluster } from "../process/cluster.ts";
import { SECRETS } from "../support/backend.ts";
import {
  askDesk,
  call,
  declare,
  forEach,
  gate,
  manifestOf,
  proposes,
  QUICK_RETRIES,
  say,
  use,
  waitFor,
} from "../support/manifests.ts";
import { never, until } from "../support/waiting.ts";
import { expectText, outline, photograph, press, runPlace, useBrowser } from "./console.ts";

const open = useBrowser();

it("shows loops, retries and sub-runs in the waterfall, and resends a callback", async () => {
  const { model, web, serve } = await startCluster();
  const { api } = await serve();
  model.rule = ({ prompt }) => (model.calls.length === 1 ? { status: 503 } : { text: `About ${prompt}` });
  web.rule = () => ({ status: web.requests.length === 1 ? 500 : 200 });
  const steps = [
    forEach("topics", [say("write", { prompt: "{{ item }}" })]),
    { id: "review", type: "sub-run", manifest: manifestOf([say("judge")], { id: "editor" }) },
  ];
  const manifest = manifestOf(steps, { id: "digest", ...declare({ topics: ["tides", "wells"] }), ...QUICK_RETRIES });
  const { runId } = await api.run({ manifest, callback: { url: web.url, events: ["run.completed"] } });

  const page = await open(api, runPlace(runId));
  await page.getByRole("treeitem", { name: "Sub-run" }).click();
  await page.keyboard.press("ArrowRight");
  await expect
    .poll(() => outline(page))
    .toEqual([
      "digest, done",
      "  each, done",
      "    Iteration 1, done",
      "      write, done",
      "        mock/echo, done",
      "    Iteration 2, done",
      "      write, done",
      "        mock/echo, done",
      "  review, done",
      "    editor, done",
      "      judge, done",
      "        mock/echo, done",
    ]);
  await page.getByText("1 retry").click();
  await expectText(page.getByRole("complementary")).toMatch(
    /10 tokens in, 5 out · \$0\.01 .*Attempt 1 failed.*About tides/,
  );
  await photograph(page, "waterfall");

  await press(page, "Callbacks");
  await expectText(page.getByRole("row").nth(1)).toMatch(/^Failed run\.completed 1 .*500/);
  await press(page.getByRole("row").nth(1), "Resend");
  await expectText(page.getByRole("table")).toContain("Delivered run.completed Resent 200");
  await photograph(page, "callbacks");
});

it("filters runs, resumes one with a higher budget, and cancels and deletes another", async () => {
  const { model, serve } = await startCluster();
  const { api } = await serve();
  model.rule = proposes(use("lookup", { order: "A" }));
  await api.run(askDesk());
  await api.run(askDesk({ maxSteps: 1 }));
  await api.run(askDesk({ budget: { maxTotalTokens: 10 } }));
  const gated = await api.run({ manifest: manifestOf([gate("publish")], { id: "gated" }) });

  const page = await open(api);
  const statuses = () => page.locator("tbody td:first-child").allInnerTexts();
  await expect.poll(statuses).toEqual(["Awaiting approval", "Out of budget", "Too many steps", "Completed"]);
  await photograph(page, "runs");
  await press(page, "Suspended");
  await expect.poll(statuses).toEqual(["Awaiting approval", "Out of budget"]);
  await page.getByLabel("Agent").selectOption("desk");
  await expect.poll(statuses).toEqual(["Out of budget"]);
  await page.getByLabel("Stop reason").selectOption("Out of credit");
  await page.getByText("No runs match").waitFor();
  await page.goBack();
  await expect.poll(statuses).toEqual(["Out of budget"]);

  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await page.getByText("It has used 15 of 10 tokens").waitFor();
  await press(page, "Resume");
  await page.getByLabel("Token budget").fill("1000");
  await photograph(page, "budget");
  await press(page, "Resume the run");
  await expectText(page.getByRole("main")).toMatch(/Completed.*Tokens 30 of 1,000/);

  await page.goto(`${api.url}/${runPlace(gated.runId)}`);
  await page.getByRole("heading", { name: "gated", level: 1 }).waitFor();
  await press(page, "Cancel");
  await press(page, "Cancel the run");
  await expectText(page.getByRole("status")).toBe("Cancelled");
  await press(page, "Delete");
  await press(page, "Delete the run");
  await expect.poll(statuses).toEqual(["Completed", "Too many steps", "Completed"]);
});

it("says when the connection is lost, catches up afterwards, and takes the outcome of an interrupted call", async () => {
  const { model, web, serve } = await startCluster();
  const first = await serve();
  model.rule = proposes(use("mail", { to: "ada" }));
  web.rule = never;
  const page = await open(first.api, runPlace(await first.api.submit(askDesk())));
  await page.getByText("Calling mail").waitFor();
  await until(() => web.requests.length);

  await first.kill();
  await expectText(page.getByRole("alert")).toContain("The connection to the server is lost");
  expect(await outline(page)).toContain("    mail, running");
  await photograph(page, "offline");

  await serve({ port: Number(new URL(first.api.url).port) });
  await expectText(page.getByRole("status")).toBe("Outcome unknown");
  expect(await page.getByRole("alert").count()).toBe(0);
  await press(page, "Resume");
  await page.getByLabel("It acted").check();
  await page.getByRole("dialog").getByLabel("Result text or JSON").fill('{ "sent": true }');
  await photograph(page, "outcome");
  await press(page, "Resume the run");
  await expectText(page.getByRole("status")).toBe("Completed");
  await expectText(page.getByRole("complementary")).toContain('{"sent":true}');
  expect(web.requests).toHaveLength(1);
});

it("lists a trigger's deliveries, with the run or the reason", async () => {
  const { api } = await (await startCluster()).serve();
  for (const action of ["closed", "opened"]) {
    const body = JSON.stringify({ action, issue: { title: "Crash" } });
    const signature = await sign(SECRETS.GITHUB_SECRET, body);
    const headers = { "x-hub-signature-256": signature, "x-github-delivery": action, "x-github-event": "issues" };
    await api.ok("POST", "/v1/hooks/issue", body, headers);
  }
  const page = await open(api, "#/triggers");
  await expectText(page.getByRole("table")).toMatch(/Started .* run_\w+ .* Filtered .*body\.action/);
  await photograph(page, "triggers");
  await page.getByRole("table").getByRole("link").click();
  await expectText(page.getByRole("complementary")).toContain("echo(Label Crash)");
});

it("lets the admin act as a tenant, downloads an output over 1 MB, and remembers the theme", async () => {
  const { model, serve } = await startCluster();
  const { api } = await serve();
  const output = "x".repeat(1_200_000);
  model.rule = () => ({ text: output });
  await (await api.newTenant({ id: "acme", creditMicroUsd: 2_000_000 })).run(askDesk());

  const page = await open(api);
  await page.getByText("No runs yet").waitFor();
  await page.getByRole("combobox", { name: "Tenant" }).selectOption("acme");
  await page.getByRole("link", { name: "desk" }).click();
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download (over 1 MB)")]);
  expect(await json(await download.createReadStream())).toBe(output);

  await press(page, "Switch theme");
  await page.getByRole("link", { name: "Usage" }).click();
  await page.reload();
  await expectText(page.getByRole("main")).toContain("Balance $2.00");
  expect(await page.evaluate("getComputedStyle(document.documentElement).colorScheme")).toBe("dark");
});

it("corrects a call's arguments, sends a signal, and pauses and runs a schedule", async () => {
  const { web, serve } = await startCluster();
  const { api } = await serve();
  const { runId } = await api.run({
    manifest: manifestOf([call("refund", { order: "A", amount: 90 }), waitFor("paid", "A")]),
  });
  const page = await open(api, runPlace(runId));
  await press(page, "Correct");
  await page.getByLabel("Arguments").fill('{ "order": "A", "amount": 900 }');
  await press(page, "Approve");
  await expectText(page.getByRole("main")).toContain("denied by policy");
  await page.getByLabel("Arguments").fill('{ "order": "A", "amount": 40 }');
  await press(page, "Approve");
  await expectText(page.getByRole("main")).toContain("waits for paid with the key A");
  expect(web.at("/tools").map(({ body }) => body.input.amount)).toEqual([40]);

  await press(page, "Signal");
  await page.getByLabel("Data").fill('{ "amount": 40 }');
  await press(page, "Send the signal");
  await until(async () => (await api.get(`/v1/runs/${runId}`)).output?.data.amount === 40);

  await page.getByRole("link", { name: "Schedules" }).click();
  await press(page, "Pause");
  await expectText(page.getByRole("main")).toContain("Paused");
  await photograph(page, "schedules");
  await press(page, "Run now");
  await expectText(page.getByRole("main")).toContain("Leap day");
});

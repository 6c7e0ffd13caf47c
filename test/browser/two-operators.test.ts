import { expect, it } from "vitest";
import { startCluster } from "../process/cluster.ts";
import { Client } from "../support/client.ts";
import { call, gate, manifestOf, say, sayEach, waitFor } from "../support/manifests.ts";
import { expectText, freeze, PHONE, photograph, press, runPlace, useBrowser } from "./console.ts";

const open = useBrowser();

async function team() {
  const cluster = await startCluster();
  const { api } = await cluster.serve();
  const keyOf = async (name: string) => new Client(api.url, (await api.ok("POST", "/v1/keys", { name })).apiKey);
  return { ...cluster, api, day: await keyOf("day shift"), night: await keyOf("night shift") };
}

const refund = (order: string) => ({ manifest: manifestOf([call("refund", { order, amount: 90 })]) });

it.each([
  ["a desk", undefined],
  ["a phone", PHONE],
])("on %s, a click that was meant for a refund which a colleague has denied pays nothing", async (name, viewport) => {
  const { web, api, day, night } = await team();
  for (const order of ["A", "B"]) await api.run(refund(order));
  const [mine, theirs] = [await open(day, "#/approvals", viewport), await open(night, "#/approvals")];
  const [first, second] = [mine.getByRole("article").first(), mine.getByRole("article").last()];
  await first.getByRole("button", { name: "Approve" }).hover();
  const before = await second.boundingBox();

  await press(theirs.getByRole("article").first(), "Deny");
  await expectText(first).toMatch(/order A.*Denied by night shift/);
  await mine.mouse.down();
  await mine.mouse.up();
  expect(await second.boundingBox()).toEqual(before);
  await photograph(mine, `denied on ${name}`);

  await press(second, "Approve");
  await expectText(second).toContain("Approved by day shift");
  await expectText(theirs.getByRole("main")).toMatch(/Denied by night shift.*Approved by day shift/);
  expect(web.at("/tools").map(({ body }) => body.input.order)).toEqual(["B"]);
});

it("tells an operator for good that a colleague decided first, either way", async () => {
  const { api, day, night } = await team();
  const runs = [await api.run(refund("A")), await api.run({ manifest: manifestOf([gate("ask")]) })];
  const page = await open(day, "#/approvals");
  const [first, second] = [page.getByRole("article").first(), page.getByRole("article").nth(1)];
  await second.waitFor();
  const thaw = await freeze(page);
  for (const [at, { runId, approvals }] of runs.entries())
    await night.ok("POST", `/v1/runs/${runId}/approvals/${approvals[0].id}`, { approved: at === 0 });
  await press(first, "Deny");
  await expectText(first.getByRole("alert")).toContain("no effect");
  await press(second, "Deny");
  thaw();
  await expectText(first).toMatch(/no effect.*Approved by night shift/);
  await expectText(second).toMatch(/no effect.*Denied by night shift/);

  await second.getByRole("link").click();
  await expectText(page.getByRole("status")).toBe("Denied");
  await page.getByRole("treeitem", { name: "Approval, denied" }).click();
  await expectText(page.getByRole("complementary")).toMatch(/^Approval Denied .*denied by night shift/);
});

it("refuses an answer from a dialog that was opened on an earlier call in doubt", async () => {
  const { web, api, day, night } = await team();
  web.rule = () => ({ drop: true });
  const { runId, callsInDoubt } = await api.run({ manifest: manifestOf([call("mail", { to: "first" })]) });
  const [{ callId, idempotencyKey }] = callsInDoubt;
  const page = await open(day, runPlace(runId));
  await press(page, "Resume");
  const dialog = page.getByRole("dialog");
  await expectText(dialog).toContain(`idempotency key ${idempotencyKey} to first`);
  await dialog.getByLabel("Call it again").check();

  expect((await night.resume(runId, { callId, retry: true })).stopReason).toBe("outcome_unknown");
  await press(dialog, "Resume the run");
  await expectText(dialog.getByRole("alert")).toContain("no effect");
  await photograph(page, "stale resume");
  expect(web.requests).toHaveLength(2);
});

it("says that a late cancel, a late signal and a resume without credit had no effect", async () => {
  const { api, day } = await team();
  const { runId } = await api.run({
    manifest: manifestOf([waitFor("paid"), waitFor("paid", undefined, { id: "again" })]),
  });
  const pay = async () => (await api.ok("POST", `/v1/runs/${runId}/signals/paid`, {})) && api.settled(runId);
  const page = await open(day, runPlace(runId));
  await press(page, "Signal");
  await pay();
  await page.getByText("The step again waits for paid").waitFor();
  await press(page, "Send the signal");
  await expectText(page.getByRole("alert")).toContain("nothing was sent");
  await press(page, "Close");
  await press(page, "Cancel");
  await pay();
  await expectText(page.getByRole("status")).toBe("Completed");
  await press(page, "Cancel the run");
  await expectText(page.getByRole("alert")).toContain("already ended as completed, so this had no effect");

  const poor = await api.newTenant({ id: "poor", creditMicroUsd: 100 });
  const starved = await open(poor, runPlace((await poor.run({ manifest: manifestOf(sayEach(2)) })).runId));
  await press(starved, "Resume");
  await press(starved, "Resume the run");
  await expectText(starved.getByRole("alert")).toContain("still no credit");
});

it("asks again when a bulk action would reach other runs than its dry run counted", async () => {
  const { api, day } = await team();
  const waiting = { manifest: manifestOf([gate("ask"), say("a")]) };
  await api.run(waiting);
  const page = await open(day, "#/runs?status=suspended");
  await press(page, "Act on all");
  await page.getByLabel("Action").selectOption("cancel");
  await page.getByRole("button", { name: "Cancel 1 run" }).waitFor();
  await api.run(waiting);
  await press(page, "Cancel 1 run");
  await expectText(page.getByRole("alert")).toContain("now matches 2 runs, so nothing was done");
  expect((await api.get("/v1/runs?status=cancelled")).runs).toEqual([]);
  await press(page, "Cancel 2 runs");
  await expectText(page.getByRole("status")).toContain("2 of 2 runs done");
});

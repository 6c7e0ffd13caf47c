import { expect, it } from "vitest";
import { startCluster } from "../process/cluster.ts";
import { Client } from "../support/client.ts";
import { manifestOf, sayEach } from "../support/manifests.ts";
import { expectText, focused, photograph, press, runPlace, signIn, useBrowser } from "./console.ts";

const open = useBrowser();

const STORED = "sessionStorage.length + localStorage.length";

it.each([true, false])("a sign-out leaves the key in no tab, when remembering is %s", async (remember) => {
  const { api } = await (await startCluster()).serve();
  const first = await open({ url: api.url });
  await first.getByLabel("Remember").setChecked(remember);
  await signIn(first, api.key!);
  await first.getByText("No runs yet").waitFor();
  const second = await first.context().newPage();
  await second.goto(api.url);
  if (!remember) await signIn(second, api.key!);
  await second.getByText("No runs yet").waitFor();

  const away = await first.context().newPage();
  await away.goto(api.url);
  if (!remember) await signIn(away, api.key!);
  await away.getByText("No runs yet").waitFor();
  await away.goto(`${api.url}/healthz`);

  await press(first, "Sign out");
  await second.getByLabel("API key").waitFor();
  await away.goBack();
  await away.getByLabel("API key").waitFor();
  for (const tab of [first, second, away]) expect(await tab.evaluate(STORED)).toBe(0);
  await signIn(first, api.key!);
  await first.getByText("No runs yet").waitFor();
});

it("keeps the session and the focus through a switch of tenant while the server is down", async () => {
  const { serve } = await startCluster();
  const { api, kill } = await serve();
  await (await api.newTenant({ id: "acme" })).run({ manifest: manifestOf(sayEach(1), { id: "theirs" }) });
  const page = await open(api);
  await page.getByRole("combobox", { name: "Tenant" }).focus();
  await kill();
  await page.keyboard.press("ArrowDown");
  await expectText(page.getByRole("alert")).toContain("The connection to the server is lost");
  await serve({ port: Number(new URL(api.url).port) });
  await page.getByRole("link", { name: "theirs" }).waitFor();
  expect([await focused(page), new URL(page.url()).hash]).toEqual(["Tenant", "#/runs?tenant=acme"]);
});

it("makes a tenant, gives it credit, limits, grants and a key, and revokes that", async () => {
  const { api } = await (await startCluster()).serve();
  const page = await open(api, "#/tenants");
  await press(page, "Create a tenant");
  await page.getByLabel("Id", { exact: true }).fill("acme");
  await page.getByLabel("Prepaid credit").fill("0.0001");
  await press(page, "Create the tenant");
  const acme = new Client(api.url, await page.getByLabel("The key of acme").inputValue());
  const { runId, stopReason } = await acme.run({ manifest: manifestOf(sayEach(2)) });
  expect(stopReason).toBe("credit_exhausted");
  await photograph(page, "tenants");

  await page.getByRole("link", { name: "acme" }).click();
  await press(page, "Add credit");
  await page.getByLabel("Amount").fill("19.99");
  await page.getByRole("button", { name: "Add the credit" }).dblclick();
  await expect.poll(async () => (await acme.get("/v1/usage")).balanceMicroUsd).toBe(19_989_900);

  // What a colleague changes while a dialog is open stands.
  await api.ok("PATCH", "/v1/tenants/acme", { tools: ["mail", "wire"] });
  await page.reload();
  await press(page, "Change grants");
  await api.ok("PATCH", "/v1/tenants/acme", { tools: ["mail"] });
  await page.getByLabel("Tools").fill("mail\nwire\n lookup \n");
  await press(page, "Save");
  await expectText(page.getByRole("region", { name: "Grants" })).toBe("Grants mail, lookup");
  await press(page, "Change limits");
  await api.ok("PATCH", "/v1/tenants/acme", { limits: { monthlyModelCostUsd: 7 } });
  await page.getByLabel("Runs at once").fill("3");
  await press(page, "Save");
  await expectText(page.getByRole("main")).toMatch(/Runs at once 3 Model cost a month \$7\.00/);

  await press(page, "Make a key");
  await page.getByLabel("Name").fill("board");
  await page.getByLabel("May").selectOption("read");
  await press(page, "Make the key");
  const key = await page.getByLabel("The key of board").inputValue();
  await photograph(page, "account");
  const board = await open({ url: api.url, key }, runPlace(runId));
  await expectText(board.getByRole("status")).toBe("Completed");
  const address = new URL(board.url()).hash;
  await press(page.getByRole("row", { name: "board" }), "Revoke");
  await press(page, "Revoke the key");
  await expectText(board.getByRole("alert")).toContain("has been revoked");

  await expectText((await open(api, address)).getByRole("status")).toBe("Completed");
  await (await open(await api.newTenant({ id: "other" }), address)).getByText("another tenant's").waitFor();
});

it("exports the period and the grouping that are on the page, and shows a failed read", async () => {
  const { api } = await (await startCluster()).serve();
  const { runId, stoppedAt } = await api.run({ manifest: manifestOf(sayEach(2), { id: "desk" }) });
  const day = stoppedAt.slice(0, 10);
  const page = await open(api, "#/usage");
  await press(page, "Last month");
  await page.getByText("Nothing was used from").waitFor();
  await page.getByLabel("To", { exact: true }).fill(day);
  await press(page, "By run");
  await page.reload();
  await expectText(page.getByRole("table", { name: "Usage by run" })).toContain(`${runId} desk $0.0002 2`);

  await page.getByRole("button", { name: "Export CSV" }).focus();
  const [download] = await Promise.all([page.waitForEvent("download"), page.keyboard.press("Enter")]);
  const csv = (await (await download.createReadStream()).toArray()).join("");
  expect(csv).toMatch(new RegExp(`,firstDay,lastDay\r\n"${runId}","desk",2,200,.*,"${day}","${day}"\r\n$`));
  expect([download.suggestedFilename(), await focused(page)]).toEqual([
    expect.stringContaining(`-01-to-${day}`),
    "Export CSV",
  ]);

  await page.route(/by=agent/, (route) => route.fulfill({ status: 500 }));
  await press(page, "By agent");
  await expectText(page.getByRole("alert")).toContain("answered 500");
});

import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { startCluster } from "../process/cluster.ts";
import { PROJECT } from "../support/backend.ts";
import { folderWith } from "../support/cli.ts";
import { call, gate, manifestOf, say } from "../support/manifests.ts";
import { launchChromium } from "./chromium.ts";
import { expectText, outline, photograph, press, runPlace, useBrowser } from "./console.ts";

const open = useBrowser();

const manifest = manifestOf([call("charge", { order: "A" }), say("mail", { contract: { outputExcludes: "broken" } })], {
  id: "orders",
});

it("takes a failed run over, and says what a fork from a step repeats", async () => {
  const { model, web, serve } = await startCluster();
  const { api } = await serve();
  model.rule = () => ({ text: model.calls.length === 1 ? "broken" : "fine" });
  const page = await open(api, runPlace((await api.run({ manifest })).runId));
  await press(page, "Fork");
  await page.getByLabel("Go on from").selectOption("charge");
  await expectText(page.getByRole("dialog")).toMatch(/1 irreversible call.*charge \{"order":"A"\}/);
  await photograph(page, "fork");
  await page.getByLabel("Go on from").selectOption("");
  await expectText(page.getByRole("dialog")).toContain("It keeps charge");
  await press(page, "Fork the run");
  await expect
    .poll(() => outline(page))
    .toEqual(["orders, done", "  charge, done", "  mail, done", "    mock/echo, done"]);
  await page.getByRole("link", { name: "Original run" }).click();
  await page.getByRole("link", { name: "Taken over by a fork" }).waitFor();
  expect(web.requests).toHaveLength(1);
});

it("finds runs by their metadata, and acts on them all", async () => {
  const { api } = await (await startCluster()).serve();
  for (const shop of ["a", "a", "b"]) await api.run({ manifest: manifestOf([gate("ask")]), metadata: { shop } });
  const page = await open(api);
  await page.getByLabel("Metadata").fill("shop = a");
  await page.keyboard.press("Enter");
  await press(page, "Act on all");
  await page.getByLabel("Action").selectOption("cancel");
  await press(page, "Cancel 2 runs");
  await expectText(page.getByRole("article", { name: "Bulk action" })).toContain(
    "2 of 2 runs done, 0 failed. Completed.",
  );
  await photograph(page, "bulk");
  expect((await api.get("/v1/runs?status=suspended")).runs).toMatchObject([{ metadata: { shop: "b" } }]);
});

it("lets a page of another origin follow a run with a plain EventSource, approve it, and leave at its end", async () => {
  const { web, serve } = await startCluster();
  const cwd = folderWith({ "stepwell.config.json": { module: join(PROJECT, "app.ts"), cors: { origins: [web.url] } } });
  const { api, printed } = await serve({ cwd });
  const { runId } = await api.run({ manifest: manifestOf([gate("ask")], { model: "echo/echo" }) });
  const { token } = await api.ok("POST", `/v1/runs/${runId}/tokens`, { allow: ["read", "approve"] });
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  web.rule = () => ({ headers: { "content-type": "text/html" }, body: "<p>The shop</p>" });
  await page.goto(web.url);
  const types = await page.evaluate(
    ([url, token]) =>
      new Promise((resolve) => {
        const [source, seen] = [new EventSource(`${url}/events?token=${token}`), [] as string[]];
        source.onerror = () => source.readyState === EventSource.CLOSED && resolve(seen);
        source.onmessage = ({ data }) => {
          const event = JSON.parse(data);
          seen.push(event.type);
          if (event.type !== "approval.requested") return;
          const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
          void fetch(`${url}/approvals/${event.data.approvalId}`, {
            method: "POST",
            headers,
            body: '{"approved":true}',
          });
        };
      }),
    [`${api.url}/v1/runs/${runId}`, token],
  );
  expect([types, (types as string[]).at(-1)]).toEqual([
    (await api.events(runId)).map(({ type }) => type),
    "run.completed",
  ]);
  expect(printed()).not.toContain(token);
});

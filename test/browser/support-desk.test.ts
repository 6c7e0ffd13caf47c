import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { startCluster } from "../process/cluster.ts";
import { use } from "../support/manifests.ts";
import { latch } from "../support/waiting.ts";
import { expectText, outline, photograph, press, useBrowser } from "./console.ts";

const DESK = fileURLToPath(new URL("../../examples/support-desk", import.meta.url));
const MARKUP = '<script>window.ran = true</script><img src="x" onerror="window.ran = true">';

const open = useBrowser();

it("starts the support desk, shows it streaming, approves the refund and shows the charge", async () => {
  const { model, serve } = await startCluster();
  const { api } = await serve({ cwd: DESK, env: { OPENAI_BASE_URL: model.url, OPENAI_API_KEY: "for-tests" } });
  const seen = latch();
  async function* slowly() {
    yield "Let me look ";
    await seen.opened;
    yield "that up.";
  }
  model.rule = ({ toolResults }) =>
    [
      { text: slowly(), tools: [use("lookup_order", { orderId: "ORD-1001" })] },
      { tools: [use("refund", { orderId: "ORD-1001", amount: 49 })] },
      { text: `I have refunded $49. ${MARKUP}` },
    ][toolResults.length];

  const page = await open(api);
  await page.getByText("No runs yet").waitFor();
  await photograph(page, "empty");
  await page.keyboard.press("n");
  await page.getByLabel("Goal").fill("My kettle leaks. Please refund ORD-1001.");
  await photograph(page, "start");
  await page.keyboard.press("Control+Enter");

  const details = page.getByRole("complementary", { name: "Details" });
  await expectText(details.getByRole("region", { name: "Response" })).toBe("Response Let me look");
  await expectText(details).toMatch(/You work at a shop's support desk.*My kettle leaks/);
  await expectText(page.getByRole("status")).toBe("Running");
  await page.getByText("Asking openai/gpt-5-mini in step answer").waitFor();
  await photograph(page, "streaming");
  seen.open();

  await expectText(page.getByRole("status")).toBe("Awaiting approval");
  await page.getByRole("treeitem", { name: "answer" }).click();
  await expectText(details).toMatch(/Let me look that up\..*item Copper kettle.*refund orderId ORD-1001/);
  await photograph(page, "awaiting");
  await page.getByRole("link", { name: "Approvals 1" }).click();
  const approval = page.getByRole("article", { name: "Approval of refund" });
  await page.getByRole("heading", { name: "Approvals" }).waitFor();
  await expectText(approval).toContain("orderId ORD-1001 amount 49");
  await photograph(page, "approvals");
  await press(approval, "Approve");
  await page.getByText("Nothing is waiting for a decision").waitFor();

  await page.goBack();
  await expectText(page.getByRole("status")).toBe("Completed");
  await expectText(page.getByRole("main")).toContain("Charged $0.0005 for 5 steps");
  await expectText(details).toContain(`I have refunded $49. ${MARKUP}`);
  expect(await page.evaluate("window.ran")).toBeUndefined();
  expect(await outline(page)).toEqual([
    "support, done",
    "  answer, done",
    "    openai/gpt-5-mini, done",
    "    lookup_order, done",
    "    openai/gpt-5-mini, done",
    "    refund, done",
    "      Approval, done",
    "    openai/gpt-5-mini, done",
  ]);
  await page.getByRole("treeitem", { name: "refund" }).click();
  await expectText(details).toMatch(/Arguments orderId ORD-1001 amount 49 Result orderId ORD-1001 refunded 49/);
  await page.keyboard.press("ArrowDown");
  await expectText(details).toContain("approved by admin");

  await page.keyboard.press("4");
  await expectText(page.getByRole("table", { name: "Usage by agent" })).toContain("support $0.0005 5 45");
  await page.getByRole("listitem", { name: /: \$0\.0005$/ }).waitFor();
  await photograph(page, "usage");
  await press(page, "By run");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Export CSV")]);
  expect((await (await download.createReadStream()).toArray()).join("")).toContain('"support",5,500');
});

import { mkdirSync } from "node:fs";
import path from "node:path";
import type { Browser, Locator, Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import type { Client } from "../support/client.ts";
import { latch } from "../support/waiting.ts";
import { launchChromium } from "./chromium.ts";

const DESK = { width: 1280, height: 800 };
export const PHONE = { width: 375, height: 740 };

/** Gives a way to open the console in a fresh tab. A test fails if its page throws, breaks the policy or asks another host. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  return async function open({ url, key }: Pick<Client, "url" | "key">, place = "", viewport = DESK) {
    const context = await browser.newContext({ viewport, reducedMotion: "reduce" });
    const page = await context.newPage();
    const faults: string[] = [];
    page.setDefaultTimeout(20_000);
    page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
    page.on("request", (request) => request.url().startsWith(`${url}/`) || faults.push(request.url()));
    await page.exposeFunction("violated", (directive: string) => faults.push(directive));
    await page.addInitScript("addEventListener('securitypolicyviolation', (e) => violated(e.violatedDirective))");
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await page.goto(`${url}/${place}`);
    if (key) await signIn(page, key);
    return page;
  };
}

export async function signIn(page: Page, key: string) {
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
}

export const runPlace = (runId: string) => `#/run?id=${runId}`;

export const press = (within: Page | Locator, name: string) =>
  within.getByRole("button", { name, exact: true }).click();

/** The text of an element as it reads, which is polled until it matches. */
export const expectText = (element: Locator) =>
  expect.poll(async () => (await element.innerText()).replace(/\s+/g, " ").trim());

/** The name of what has the focus. */
export const focused = (page: Page) =>
  page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText.slice(0, 40)");

/** The page no longer hears of changes, as in the seconds between two of its reads. Gives the way to end that. */
export async function freeze(page: Page) {
  const thawed = latch();
  await page.route(/\/v1\/runs\?/, (route) => thawed.opened.then(() => route.continue()).catch(() => {}));
  return thawed.open;
}

/** The waterfall's rows, indented by their depth. */
export const outline = (page: Page) =>
  page
    .getByRole("treeitem")
    .evaluateAll((rows) => rows.map((row) => "  ".repeat(Number(row.ariaLevel) - 1) + row.ariaLabel));

/** With SCREENSHOTS set to a folder, saves the page there in both themes. */
export async function photograph(page: Page, name: string) {
  const folder = process.env.SCREENSHOTS;
  if (!folder) return;
  mkdirSync(folder, { recursive: true });
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: path.join(folder, `${name}-${colorScheme}.png`) });
  }
}

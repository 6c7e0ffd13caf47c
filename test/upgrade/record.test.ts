// Before a release: RECORD_STORE=1 npx vitest run test/upgrade/record
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { toRow } from "../../packages/aws/schema.ts";
import type { Key } from "../../packages/engine/host/ports.ts";
import { diskStore } from "../../packages/local/store.ts";
import { ROOT } from "../support/cli.ts";
import { declare, forEach, manifestOf, say } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";
import { expectWhole, open, SESSION, STORES, TURN } from "./open.ts";
import { beginWaits } from "./waits.ts";

const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));

test("a store that this version writes opens whole", async () => {
  const target = join(process.env.RECORD_STORE ? STORES : scratchFolder(), version);
  expect(existsSync(target), `${target} is never rewritten`).toBe(false);
  const directory = scratchFolder();
  const store = diskStore(directory);
  const keys = new Map<string, Key>();
  const blobs: Record<string, string> = {};
  const [write, put] = [store.table.write.bind(store.table), store.blobs.put.bind(store.blobs)];
  store.table.write = (writes) => {
    for (const one of writes) if ("put" in one) keys.set(JSON.stringify([one.put.pk, one.put.sk]), one.put);
    return write(writes);
  };
  store.blobs.put = (key, bytes) => {
    blobs[key] = Buffer.from(bytes).toString("base64");
    return put(key, bytes);
  };
  const { as, close } = open(store);
  const { apiKey } = await as("admin").ok("POST", "/v1/tenants", {
    id: "shop",
    creditMicroUsd: 5000,
    tools: ["refund"],
  });
  const shop = as(apiKey);

  // The variable is large enough for a blob.
  const steps = [
    say("first", { prompt: "Grüße, {{ who }}", outputVariable: "greeting" }),
    say("second", { prompt: "{{ greeting }}!" }),
  ];
  const repeat = {
    runId: "finished",
    manifest: manifestOf(steps, { model: "echo/echo", ...declare({ who: "世界", large: "x".repeat(33_000) }) }),
  };
  await shop.settled(await shop.submit(repeat, { "idempotency-key": "once" }));

  const refund = manifestOf([say("refund", { prompt: "{{ item }}", tools: ["refund"] })], {
    model: "desk/desk",
    ...declare({ item: "" }),
  });
  const orders = manifestOf(
    [forEach("orders", [{ id: "one", type: "sub-run", manifest: refund }])],
    declare({ orders: ["A", "B", "C"] }),
  );
  await shop.decide(await shop.run({ runId: "suspended", manifest: orders }), { approved: true });
  expect(await shop.settled("suspended")).toMatchObject({
    stopReason: "awaiting_approval",
    approvals: [{ input: { order: "B" } }],
  });

  await shop.ok("POST", "/v1/sessions", {
    appName: "shop",
    userId: "ines",
    sessionId: "first",
    state: { cart: 2, "user:name": "Ines" },
  });
  await shop.settled(
    (await shop.ok("POST", `${SESSION}/turns`, { ...TURN, newMessage: { parts: [{ text: "Hello" }] } })).runId,
  );
  await shop.ok("POST", `${SESSION}/artifacts/note.txt`, { artifact: { text: "Remember the kettle" } });
  await vi.waitUntil(async () => !(await store.table.due(Date.now() + 3_600_000, 1)).length);

  const runs = ["finished", "suspended"].flatMap((id) =>
    ["", "/events", "/result"].map((part) => `/v1/runs/${id}${part}`),
  );
  const paths = [
    ...runs,
    "/v1/runs",
    "/v1/usage",
    "/v1/usage/statement?by=run",
    "/v1/callback-secret",
    "/v1/keys",
    SESSION,
    `${SESSION}/artifacts/note.txt`,
  ];
  const answers = Object.fromEntries(await Promise.all(paths.map(async (path) => [path, await shop.get(path)])));
  const waiting = await beginWaits(as);
  await close();
  const items = await Promise.all([...keys.values()].map(({ pk, sk }) => store.table.get({ pk, sk })));
  store.close();

  mkdirSync(target, { recursive: true });
  for (const name of readdirSync(directory).filter((one) => ["store.db", "master.key", "blobs"].includes(one))) {
    cpSync(join(directory, name), join(target, "local", name), { recursive: true });
  }
  const rows = items.flatMap((item) => (item ? [toRow(item)] : []));
  const asBase64 = (key: string, value: any) => (key === "B" ? Buffer.from(value).toString("base64") : value);
  const table = JSON.stringify({ masterKey: store.masterKey, rows, blobs }, asBase64);
  writeFileSync(join(target, "aws.json"), `${table}\n`);
  const expected = { apiKey, recordedAt: Date.now(), repeat, answers, waiting };
  writeFileSync(join(target, "expected.json"), `${JSON.stringify(expected)}\n`);

  const again = diskStore(directory);
  onTestFinished(() => again.close());
  await expectWhole(expected, again);
});

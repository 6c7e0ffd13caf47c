import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { FORMAT } from "../../packages/core/record/run.ts";
import { recordKey } from "../../packages/engine/runs/records.ts";
import { diskStore } from "../../packages/local/store.ts";
import { scratchFolder } from "../support/scratch.ts";
import { expectWhole, open, STORES, stored, versions } from "./open.ts";

function copyOf(version: string) {
  const directory = scratchFolder();
  cpSync(join(STORES, version, "local"), directory, { recursive: true });
  const store = diskStore(directory);
  onTestFinished(() => store.close());
  return store;
}

test.each(versions())("a SQLite store of version %s opens whole", (version) =>
  expectWhole(stored(version, "expected.json"), copyOf(version)),
);

test("a run in a newer format is refused and left as it is", async () => {
  const [version = ""] = versions();
  const store = copyOf(version);
  const key = recordKey({ tenant: "shop", runId: "suspended" });
  const item = (await store.table.get(key))!;
  const newer = { ...item, data: JSON.stringify({ ...JSON.parse(item.data), format: FORMAT + 1 }) };
  await store.table.write([{ put: newer }]);
  const { apiKey, recordedAt } = stored(version, "expected.json");
  const refusal = await open(store, recordedAt).as(apiKey).call("POST", "/v1/runs/suspended/cancel");
  expect(refusal).toMatchObject({ status: 409, body: { error: { code: "FORMAT_TOO_NEW" } } });
  expect(await store.table.get(key)).toEqual(newer);
});

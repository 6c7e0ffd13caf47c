import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { Worker } from "node:worker_threads";
import { afterAll, beforeAll, expect, test } from "vitest";
import { bundle } from "../simulation/bundle.mjs";
import { CASES } from "./cases.ts";
import { FULL_SIZE } from "./full-size.ts";

/** The heap that Lambda gives the step function. A case that needs more ends its worker, and one that hangs ends its test. */
const HEAP_MB = 461;

const folder = fs.mkdtempSync(path.join(os.tmpdir(), "stepwell-limits-"));
const file = path.join(folder, "worker.mjs");
let worker: Worker | undefined;

beforeAll(() => bundle("test/limits/worker.ts", file));

afterAll(async () => {
  await worker?.terminate();
  fs.rmSync(folder, { recursive: true });
});

for (const [name, [, expected]] of Object.entries({ ...CASES, ...FULL_SIZE })) {
  test(`${name}: ${expected.source.replace(/[\^$\\]/g, "").split(/:|\.\*/)[0]}`, async ({ onTestFailed }) => {
    worker ??= new Worker(file, { resourceLimits: { maxOldGenerationSizeMb: HEAP_MB } });
    onTestFailed(async () => {
      await worker?.terminate();
      worker = undefined;
    });
    worker.postMessage(name);
    const [fate] = await once(worker, "message");
    expect(fate).toMatch(expected);
  });
}

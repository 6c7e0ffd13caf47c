import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/cli.ts";

test("the built types accept what is right, and each mistake that is marked does not compile", () => {
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  const { stdout, status } = spawnSync(process.execPath, [tsc, "--noEmit", "-p", import.meta.dirname]);
  expect([`${stdout}`, status]).toEqual(["", 0]);
});

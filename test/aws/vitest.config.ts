import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";
import { awsEnv, ROOT } from "./stand-ins/tools.ts";

/** These take longest, mostly in waiting, so the rest run beside them. */
const FIRST = /\/(e2e|waits|doctor)\.test\.ts$/;

class LongestFirst extends BaseSequencer {
  async sort(files) {
    return files.toSorted((a, b) => Number(FIRST.test(b.moduleId)) - Number(FIRST.test(a.moduleId)));
  }
}

export default defineConfig({
  test: {
    root: ROOT,
    include: ["test/aws/**/*.test.ts"],
    globalSetup: "test/aws/stand-ins/prepare.ts",
    maxWorkers: 2,
    sequence: { sequencer: LongestFirst },
    testTimeout: 180_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 60_000 } },
    env: awsEnv("http://127.0.0.1:9"),
  },
});

import { defineConfig } from "vitest/config";
import { awsEnv, ROOT } from "../aws/stand-ins/tools.ts";

export default defineConfig({
  test: {
    root: ROOT,
    include: ["test/deploy/*.test.ts"],
    maxWorkers: 2,
    testTimeout: 300_000,
    hookTimeout: 300_000,
    env: awsEnv("http://127.0.0.1:9"),
  },
});

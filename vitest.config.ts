import { defineConfig } from "vitest/config";

/** What the suites that need only Node have in common. */
export const ONLY_NODE = {
  root: import.meta.dirname,
  testTimeout: 30_000,
  hookTimeout: 30_000,
  maxWorkers: 2,
  // No test mocks a module, and loading the engine once for each file would add half again to the CPU time.
  isolate: false,
  unstubEnvs: true,
  // Many tests make code fail on purpose, which the engine logs.
  silent: "passed-only" as const,
  env: {
    AWS_ACCESS_KEY_ID: "test",
    AWS_SECRET_ACCESS_KEY: "test",
    AWS_REGION: "us-east-1",
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
    SST_TELEMETRY_DISABLED: "1",
    DO_NOT_TRACK: "1",
  },
};

/** These spend their time starting processes or killing them, and run under `npm run test:process`. */
export const WITH_PROCESSES = [
  "test/process/*.test.ts",
  "test/cli/{examples,serve}.test.ts",
  "test/live/server.test.ts",
  "test/simulation/function-kills.test.ts",
  "packages/engine/sandbox/*.test.ts",
];

export default defineConfig({
  test: {
    ...ONLY_NODE,
    include: ["packages/**/*.test.ts", "test/**/*.test.ts"],
    exclude: ["**/node_modules/**", "test/{aws,deploy,browser,package,real,bench,limits}/**", ...WITH_PROCESSES],
  },
});

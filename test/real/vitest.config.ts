import { defineConfig } from "vitest/config";

export default defineConfig({
  test: { include: ["test/real/*.test.ts"], testTimeout: 60_000, hookTimeout: 180_000, env: { DO_NOT_TRACK: "1" } },
});

import { defineConfig } from "vitest/config";
import { ONLY_NODE, WITH_PROCESSES } from "../../vitest.config.ts";

export default defineConfig({ test: { ...ONLY_NODE, include: WITH_PROCESSES, testTimeout: 60_000 } });

import { defineConfig } from "vitest/config";
import { ONLY_NODE } from "../../vitest.config.ts";

export default defineConfig({ test: { ...ONLY_NODE, include: ["test/limits/*.test.ts"], testTimeout: 900_000 } });

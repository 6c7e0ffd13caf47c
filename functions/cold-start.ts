import { setFlagsFromString } from "node:v8";
import { awsPorts } from "../packages/aws/ports.ts";
import { messageOf } from "../packages/core/values/errors.ts";
import { withAgentsTools } from "../packages/engine/host/agents.ts";
import type { Engine } from "../packages/engine/host/engine.ts";
import { createEngine } from "../packages/engine/host/engine.ts";
import { redact } from "../packages/engine/net/redact.ts";
import { environment, readMasterKey, readSecrets } from "./parameters.ts";
import { agents, config, loadModule } from "./project.js";

export async function startEngine(): Promise<Engine> {
  const [masterKey, variables] = await Promise.all([readMasterKey(), readSecrets()]);
  // The user's module may read process.env as it loads, as it can on a laptop.
  for (const [name, { value }] of variables) process.env[name] ??= value;
  const module = await loadModule().catch((error: unknown) => {
    throw new Error(
      `The module failed to load: ${redact(
        messageOf(error),
        [...variables.values()].map(({ value }) => value),
      )}`,
      { cause: error },
    );
  });
  // V8 would let garbage grow to several times the live heap, past the function's memory.
  setFlagsFromString("--heap-growing-percent=20");
  return createEngine(awsPorts(environment, masterKey), {
    config,
    agents,
    env: process.env,
    module: withAgentsTools(module),
  });
}

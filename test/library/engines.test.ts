import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect } from "vitest";
import { agentsById } from "../../packages/engine/host/agents.ts";
import { loadProject } from "../../packages/local/project/load.ts";
import { InProcessExecutionEngine } from "../../packages/sdk/index.ts";
import { PROJECT, startBackend, startSurroundings } from "../support/backend.ts";
import { BIN } from "../support/cli.ts";
import { engineSuite, remoteEngine } from "./engine-suite.ts";

engineSuite("the in-process engine", async () => {
  const { env, stop, ...servers } = await startSurroundings();
  Object.assign(process.env, env);
  const { config, agents, module } = (await loadProject({ cwd: PROJECT })).host;
  const configuration = { ...config, module: undefined };
  const engine = new InProcessExecutionEngine({
    configuration,
    agents: { ...agents, ...agentsById(module.agents) },
    tools: module.tools,
    sources: module.sources,
  });
  return { ...servers, engine, stop: () => engine.close().then(stop) };
});

remoteEngine(() =>
  startBackend(async (env) => {
    const store = mkdtempSync(join(tmpdir(), "stepwell-"));
    const argv = [BIN, "serve", "--port", "0", "--store", store];
    const child = spawn(process.execPath, argv, { cwd: PROJECT, env: { ...process.env, ...env } });
    child.stderr.resume();
    const stop = async () => {
      child.kill("SIGTERM");
      expect(await once(child, "exit")).toEqual([0, null]);
      rmSync(store, { recursive: true });
    };
    for await (const line of createInterface(child.stdout)) {
      const url = /http:\S+/.exec(line)?.[0];
      if (url) return { url, stop };
    }
    throw new Error("stepwell serve ended before it listened.");
  }),
);

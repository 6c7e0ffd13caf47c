import fs from "node:fs";
import { call, folder, here, launch } from "../processes.mjs";
import { chain, providers } from "../workload.mjs";

export const CLI = here("../../dist/cli.js");

const KEY = "bench-admin-key-0123456789abcdef0123456789";

const functionsFor = (modelUrl) => `import { chainAgents } from ${JSON.stringify(here("workload.mjs"))};
export const agents = chainAgents(${JSON.stringify(modelUrl)});`;

const MODULE = `import { randomBytes } from "node:crypto";
const execute = () => randomBytes(768).toString("base64");
export const tools = [{ name: "fetch", description: "Fetches a page", input: { type: "object" }, effect: "read", execute }];`;

export function project(modelUrl, withFunctions) {
  const cwd = folder();
  const config = { providers: providers(modelUrl), module: "./app.mjs", limits: { submissionsPerSecond: 100_000 } };
  fs.writeFileSync(`${cwd}/stepwell.config.yaml`, JSON.stringify(config));
  fs.writeFileSync(`${cwd}/app.mjs`, withFunctions ? functionsFor(modelUrl) : MODULE);
  return cwd;
}

/** With `ref`, a chain is that function of `chainAgents`, and not a manifest. */
export async function startStepwell(modelUrl, nodeFlags = [], ref = undefined) {
  const cwd = project(modelUrl, ref);
  const requestOf = (steps) => (ref ? { agent: { ref }, variables: { steps } } : { manifest: chain(steps) });
  const { url, pid, stop } = launch(process.execPath, [...nodeFlags, CLI, "serve", "--port", "0"], {
    cwd,
    env: { STEPWELL_ADMIN_KEY: KEY },
  });
  const address = await url;
  const headers = { authorization: `Bearer ${KEY}` };
  const submit = async (manifest) => (await call(`${address}/v1/runs`, { manifest }, headers)).runId;
  const settled = async (runId) => outputOf(await call(`${address}/v1/runs/${runId}?wait=60`, undefined, headers));
  function outputOf(run) {
    if (run.status === "queued" || run.status === "running") return settled(run.runId);
    if (run.status !== "completed") throw new Error(`A run ended as ${JSON.stringify(run)}`);
    return run.output;
  }
  return {
    pid,
    stop,
    submit,
    settled,
    store: `${cwd}/.stepwell`,
    run: async (steps) => outputOf(await call(`${address}/v1/runs?wait=60`, requestOf(steps), headers)),
  };
}

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { awsEnv, ROOT, SST_PLATFORM, WORK } from "./tools.ts";

export interface Resource {
  type: string;
  name: string;
  arn: string;
  inputs: any;
  retained: boolean;
}

export interface Graph {
  resources: Resource[];
  /** The folder that SST was given, by the name of the function's resource. */
  bundles: Record<string, string>;
  outputs: Record<string, string>;
}

/** `kind` is the middle of a Pulumi type, such as "lambda/function". */
export const all = (graph: Graph, kind: string) =>
  graph.resources.filter(({ type }) => type.startsWith(`aws:${kind}:`));

export const functionOf = (graph: Graph, name: string) =>
  all(graph, "lambda/function").find((resource) => resource.name === `Stepwell${name}Function`)!;

const readGraph = (folder: string): Graph => JSON.parse(readFileSync(join(folder, ".sst/graph.json"), "utf8"));

/** What the sst.config.ts in `folder` would create. */
export async function synthesise(folder: string, stage: string, env: Record<string, string> = {}) {
  const script = fileURLToPath(new URL("pulumi-mocks.mjs", import.meta.url));
  await promisify(execFile)(process.execPath, [script, SST_PLATFORM, stage], {
    cwd: folder,
    env: { ...env, PATH: process.env.PATH, ...awsEnv("http://127.0.0.1:9") },
  });
  return readGraph(folder);
}

/** The repository's own sst.config.ts deploying the project of `config`, synthesised once for all test files. */
export async function graphOf(config: string, env: Record<string, string> = {}) {
  const folder = join(WORK, createHash("sha256").update(config).digest("hex").slice(0, 8));
  if (existsSync(join(folder, ".sst/graph.json"))) return readGraph(folder);
  mkdirSync(folder, { recursive: true });
  copyFileSync(join(ROOT, "sst.config.ts"), join(folder, "sst.config.ts"));
  return synthesise(folder, "test", { ...env, STEPWELL_DEPLOY_CONFIG: config });
}

export const fixtureGraph = () => graphOf(join(ROOT, "test/fixtures/project/stepwell.config.yaml"));

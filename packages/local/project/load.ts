import { existsSync, statSync } from "node:fs";
import path from "node:path";
import { invalid } from "../../core/values/errors.ts";
import { isObject } from "../../core/values/json.ts";
import { manifestsOf } from "../../engine/host/agents.ts";
import { type Config, configSchema } from "../../engine/host/config.ts";
import type { Host } from "../../engine/host/host.ts";
import { readAgents } from "./agents.ts";
import { locate, type Origin, readSource, type Source } from "./document.ts";
import { loadEnv } from "./env.ts";
import { loadModule } from "./module.ts";
import { checkStage, staged } from "./stages.ts";
import { shortPath } from "./text.ts";

export interface Project {
  host: Host;
  /** The config's folder, which its paths are relative to. */
  root: string;
  configPath?: string;
  modulePath?: string;
  /** Where agents are read from. The default one need not exist. */
  agentsPath: string;
  /** For paths into the host: ["agents", id, ...] or a field of the config. */
  origin: Origin;
}

export interface ProjectOptions {
  cwd: string;
  config?: string;
  stage?: string;
  /** A deploy may begin a stage that nothing names yet. */
  deploys?: boolean;
}

const CONFIG_NAMES = ["stepwell", "agent-runtime"].flatMap((name) =>
  ["yaml", "yml", "json"].map((extension) => `${name}.config.${extension}`),
);

export function findConfig({ cwd, config }: ProjectOptions): { root: string; configPath?: string } {
  const configPath = config
    ? path.resolve(cwd, config)
    : CONFIG_NAMES.map((name) => path.resolve(cwd, name)).find(existsSync);
  return { root: configPath ? path.dirname(configPath) : path.resolve(cwd), configPath };
}

/** A section whose lines are all commented out reads as null. */
function withoutEmptySections(source: Source): Source {
  if (!isObject(source.value)) return source;
  const kept = Object.entries(source.value).filter(
    ([key, value]) => value !== null || !Object.hasOwn(configSchema.shape, key),
  );
  return { ...source, value: Object.fromEntries(kept) };
}

/** The config as a stage has it. A stage that `isKnown` need not be named in it. */
export function readConfig(configPath?: string, stage?: string, isKnown = false): { config: Config; origin: Origin } {
  const source = configPath === undefined ? undefined : readSource(configPath);
  const written = source?.value == null ? {} : withoutEmptySections(source).value;
  if (stage !== undefined) checkStage(written, stage, isKnown);
  try {
    const { config, placeOf } = staged(written, stage);
    return { config, origin: (path) => source && { source, path: placeOf(path) } };
  } catch (error) {
    throw locate(error, (path) => source && { source, path });
  }
}

export async function loadProject(options: ProjectOptions): Promise<Project> {
  const { root, configPath } = findConfig(options);
  const { stage, deploys = false } = options;
  const variables = loadEnv(root, stage);
  const { config, origin } = readConfig(configPath, stage, deploys || variables !== undefined);
  return { ...(await assemble(config, root, origin, "agents")), configPath };
}

/** A config written on Windows is also deployed from Linux. */
export const pathIn = (root: string, written: string): string => path.resolve(root, written.replaceAll("\\", "/"));

/** A project from a config that is already in memory. Only the folders and files that it names are read. */
export const projectOf = (config: Config, root: string): Promise<Project> => assemble(config, root, () => undefined);

async function assemble(config: Config, root: string, inConfig: Origin, defaultFolder?: string): Promise<Project> {
  const folder = config.agents ?? defaultFolder;
  const agentsPath = pathIn(root, folder ?? ".");
  const modulePath = config.module === undefined ? undefined : pathIn(root, config.module);
  const module = modulePath ? await loadModule(modulePath) : {};
  const host: Host = { config, env: process.env, agents: manifestsOf(module.agents), module };
  const project = { host, root, modulePath, agentsPath, origin: inConfig };
  return folder === undefined ? project : withAgents(project);
}

/** The project with its agents as their files are now. */
export function withAgents(project: Project): Project {
  const { host, agentsPath } = project;
  const inModule = manifestsOf(host.module.agents);
  if (!statSync(agentsPath, { throwIfNoEntry: false })?.isDirectory()) {
    if (host.config.agents === undefined) return { ...project, host: { ...host, agents: inModule } };
    const message = `There is no folder ${shortPath(agentsPath)}. Create it, or correct the path`;
    throw locate(invalid("CONFIG_INVALID", [{ path: ["agents"], message }]), project.origin);
  }
  const files = readAgents(agentsPath);
  const agents = Object.fromEntries([...files].map(([id, { manifest }]) => [id, manifest]));
  const origin: Origin = (path) => {
    const agent = path[0] === "agents" ? files.get(String(path[1])) : undefined;
    return agent ? { source: agent.source, path: path.slice(2) } : project.origin(path);
  };
  const twin = Object.keys(inModule).find((id) => files.has(id));
  if (twin !== undefined) {
    const message = `The module exports an agent "${twin}" too. Give one of them another id`;
    throw locate(invalid("MANIFEST_INVALID", [{ path: ["agents", twin, "id"], message }]), origin);
  }
  return { ...project, host: { ...host, agents: { ...agents, ...inModule } }, origin };
}

import { statSync } from "node:fs";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { invalid, messageOf } from "../core/values/errors.ts";
import type { Engine } from "../engine/host/engine.ts";
import { hostProblems } from "../engine/submit/check-host.ts";
import { documentsIn } from "../local/project/agents.ts";
import { locate } from "../local/project/document.ts";
import { unloadEnv } from "../local/project/env.ts";
import {
  findConfig,
  loadProject,
  type Project,
  type ProjectOptions,
  pathIn,
  readConfig,
  withAgents,
} from "../local/project/load.ts";
import { filesOf, forget } from "../local/project/module-files.ts";
import { assertHost } from "../sdk/engines/embedded.ts";
import { type Io, note } from "./terminal.ts";

/** Polled, since file events miss a folder that is replaced or mounted from elsewhere, as in a checkout or a container. */
const POLL_MS = 300;

/** After so many polls, a module that is still loading is reported. */
const SLOW_POLLS = 10;

function fingerprint(list: () => string[]): string {
  try {
    return list()
      .map((file) => ({ file, ...statSync(file, { throwIfNoEntry: false }) }))
      .map(({ file, ctimeMs, size }) => `${file} ${ctimeMs} ${size}`)
      .join("\n");
  } catch (error) {
    return messageOf(error);
  }
}

/** Keeps an engine's host as the project's files are. A run keeps the manifests that it began with. */
class Reloader {
  readonly #io: Io;
  readonly #engine: Engine;
  /** Without these, only the agents are watched. */
  readonly #options: ProjectOptions | undefined;
  #project: Project;
  #moduleFiles: string[] = [];
  #syntaxError: string | undefined;
  #seen = { agents: "", code: "" };
  /** The config or the module is broken, perhaps for want of a file that is not there yet. */
  #isBroken = false;

  constructor(io: Io, project: Project, engine: Engine, options?: ProjectOptions) {
    [this.#io, this.#project, this.#engine, this.#options] = [io, project, engine, options];
  }

  async begin(): Promise<void> {
    await this.#listModule();
    this.#seen = this.#look();
  }

  async poll(): Promise<void> {
    if (this.#isBroken || this.#look().code !== this.#seen.code) await this.#listModule();
    const before = this.#seen;
    this.#seen = this.#look();
    const isCode = this.#seen.code !== before.code;
    if (isCode || this.#seen.agents !== before.agents) await this.#reload(isCode || this.#isBroken);
  }

  #look(): { agents: string; code: string } {
    const options = this.#options;
    const settings = (given: ProjectOptions): string[] => {
      const { root, configPath = "" } = findConfig(given);
      return [configPath, ...[".env", `.env.${given.stage}`, "tsconfig.json"].map((name) => path.join(root, name))];
    };
    return {
      agents: fingerprint(() => documentsIn(this.#project.agentsPath)),
      code: options ? fingerprint(() => [...settings(options), ...this.#moduleFiles]) : "",
    };
  }

  async #listModule(): Promise<void> {
    if (!this.#options) return;
    const { root, configPath } = findConfig(this.#options);
    let { module } = this.#project.host.config;
    try {
      ({ module } = readConfig(configPath, this.#options.stage, true).config);
    } catch {
      // The reload says what is wrong with it.
    }
    const file = module === undefined ? undefined : pathIn(root, module);
    const { files, fault } = file ? await filesOf(file) : { files: [] };
    this.#moduleFiles = files ?? [...new Set([file ?? [], this.#moduleFiles].flat())];
    this.#syntaxError = fault;
  }

  /** A module's top level may wait for ever, so the next edit takes its place. */
  async #load(options: ProjectOptions): Promise<Project> {
    if (this.#syntaxError) throw new Error(`The module failed to load: ${this.#syntaxError}`);
    forget(this.#moduleFiles);
    const loading = loadProject(options);
    for (let polls = 1; ; polls++) {
      const loaded = await Promise.race([loading, setTimeout(POLL_MS, undefined, { ref: false })]);
      if (loaded) return loaded;
      if (polls === SLOW_POLLS)
        note(this.#io, "The module is still loading: its top level waits for something.", "red");
      if (this.#look().code !== this.#seen.code) throw new Error("The module was edited again before it had loaded.");
    }
  }

  async #reload(isWhole: boolean): Promise<void> {
    const engine = this.#engine;
    let next = this.#project;
    const restoreEnv = isWhole ? unloadEnv() : undefined;
    try {
      next = isWhole && this.#options ? await this.#load(this.#options) : withAgents(next);
      assertHost(next.host);
      // An agent that was already at fault does not hold back a change to another.
      const known = new Set(hostProblems(engine.host).map(({ path }) => path[1]));
      const added = hostProblems(next.host).filter(({ path }) => !known.has(path[1]));
      if (added.length) throw invalid("MANIFEST_INVALID", added);
      [engine.host, this.#project, this.#isBroken] = [next.host, next, false];
      engine.scheduleLooks.clear();
      const agents = Object.keys(next.host.agents).join(", ") || "none";
      note(this.#io, `Reloaded the ${isWhole ? "config, the module and the " : ""}agents: ${agents}.`, "green");
    } catch (error) {
      restoreEnv?.();
      this.#isBroken = isWhole;
      const kept = isWhole ? "config, module and agents" : "agents";
      note(this.#io, `${messageOf(locate(error, next.origin))}\nThe last good ${kept} are still being served.`, "red");
    }
  }
}

/** Reloads the agents, and with `options` the config and the module too, until the function that it gives is called. */
export async function keepReloading(
  io: Io,
  project: Project,
  engine: Engine,
  options?: ProjectOptions,
): Promise<() => void> {
  const reloader = new Reloader(io, project, engine, options);
  await reloader.begin();
  let isPolling = false;
  const timer = setInterval(async () => {
    if (isPolling) return;
    isPolling = true;
    await reloader.poll();
    isPolling = false;
  }, POLL_MS);
  return () => clearInterval(timer);
}

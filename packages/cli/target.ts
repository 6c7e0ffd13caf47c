import { existsSync } from "node:fs";
import path from "node:path";
import { StepwellError } from "../core/values/errors.ts";
import { quietLog } from "../local/log.ts";
import { loadEnv } from "../local/project/env.ts";
import type { Project } from "../local/project/load.ts";
import { Api, EMBEDDED } from "../sdk/engines/api.ts";
import { ApiEngine } from "../sdk/engines/api-engine.ts";
import { DEFAULT_STORE, type ProjectFlags, type TargetFlags } from "./flags.ts";
import type { Io } from "./terminal.ts";

export const storeOf = (io: Io, { store = DEFAULT_STORE }: ProjectFlags): string => path.resolve(io.cwd, store);

/** Loads the project, and refuses it by file and line if no run could use it. */
export async function openProject(io: Io, { config, stage }: ProjectFlags): Promise<Project> {
  const [{ loadProject }, { locate }, { assertHost }] = await Promise.all([
    import("../local/project/load.ts"),
    import("../local/project/document.ts"),
    import("../sdk/engines/embedded.ts"),
  ]);
  const project = await loadProject({ cwd: io.cwd, config, stage });
  try {
    assertHost(project.host);
  } catch (error) {
    throw locate(error, project.origin);
  }
  return project;
}

export function remote(io: Io, url: string, { config, stage, tenant }: TargetFlags): ApiEngine {
  loadEnv(config ? path.dirname(path.resolve(io.cwd, config)) : io.cwd, stage);
  const apiKey = process.env.STEPWELL_API_KEY;
  if (apiKey) return new ApiEngine("remote", new Api({ url, apiKey, tenant }));
  throw new StepwellError(
    "invalid",
    "KEY_MISSING",
    "The variable STEPWELL_API_KEY is not set. Set it to a key of that server.",
  );
}

/**
 * Gives `work` the server that --url names, or else an engine on the local store. That engine touches only the runs
 * that it is asked about: a short command must not take on another's work and then leave. Only a command that
 * `creates` something may begin a store, so that a misspelt --store is not taken for an empty one. One that `drains` has
 * set runs going that it does not follow, and stays until they have stopped.
 */
export async function withEngine<T>(
  io: Io,
  flags: TargetFlags & { creates?: boolean; drains?: boolean },
  work: (engine: ApiEngine, project?: Project) => Promise<T>,
): Promise<T> {
  if (flags.url !== undefined) return work(remote(io, flags.url, flags));
  if (flags.store !== undefined && !flags.creates && !existsSync(storeOf(io, flags))) {
    throw new StepwellError("invalid", "STORE_NOT_FOUND", `There is no store at ${flags.store}. Correct --store.`);
  }
  const project = await openProject(io, flags);
  const { openEmbedded } = await import("../sdk/engines/embedded.ts");
  const { fetch, close, finish } = openEmbedded({
    host: project.host,
    storeDirectory: storeOf(io, flags),
    background: false,
    // A stack is shown with its step.
    log: (level, message, fields) =>
      void (fields?.runId && fields.stack ? undefined : quietLog(level, message, fields)),
  });
  try {
    const result = await work(
      new ApiEngine("in-process", new Api({ ...EMBEDDED, tenant: flags.tenant, fetch })),
      project,
    );
    if (flags.drains) await finish(io.interrupted());
    return result;
  } finally {
    await close();
  }
}

/** A word as a shell must be given it. */
export const quote = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/** The flags that lead a suggested command to the same engine. */
export function sameTarget({ url, store, config, stage, tenant }: TargetFlags): string {
  return Object.entries({ url, store, config, stage, tenant })
    .map(([name, value]) => (value === undefined ? "" : ` --${name} ${quote(value)}`))
    .join("");
}

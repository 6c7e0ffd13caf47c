import path from "node:path";
import { invalid, StepwellError } from "../../core/values/errors.ts";
import type { Env } from "../../engine/host/config.ts";
import { hostProblems } from "../../engine/submit/check-host.ts";
import { prepare } from "../../engine/submit/prepare.ts";
import { locate } from "../../local/project/document.ts";
import type { Project } from "../../local/project/load.ts";
import { agentById, type RunFile, readRunFile } from "../../local/project/run-file.ts";
import { shortPath } from "../../local/project/text.ts";
import { EXIT, type TargetFlags } from "../flags.ts";
import { openProject } from "../target.ts";
import { type Io, inert, note, paint, printJson } from "../terminal.ts";
import { checkModel, modelOf, originOf } from "./run.ts";

type Flags = TargetFlags & { model?: string };

/** Files are valid or not whichever secrets this machine has. The stand-in passes for a key and for a URL alike. */
const ANY_SECRET: Env = new Proxy(
  {},
  {
    get: () => "https://unset.invalid",
    getOwnPropertyDescriptor: () => ({ configurable: true }),
  },
);

async function check(project: Project, file: RunFile, { model }: Flags): Promise<void> {
  try {
    await prepare({ ...project.host, env: ANY_SECRET }, { ...file.request, model: modelOf(model) });
  } catch (error) {
    // An agent on its own has not been given its inputs yet.
    const isInput = error instanceof StepwellError && /^(VARIABLES|MESSAGES)_/.test(error.code);
    if (!isInput || file.isRunManifest) throw locate(error, originOf(file, project));
  }
}

/** Each agent is checked under its own name. */
function checkConfig({ host, origin }: Project): void {
  const issues = hostProblems({ ...host, agents: {} });
  if (issues.length) throw locate(invalid("CONFIG_INVALID", issues), origin);
}

export async function validate(io: Io, flags: Flags, names: string[]): Promise<number> {
  const files = names.map((name) => path.resolve(io.cwd, name));
  const isConfig = (file: string): boolean => /\.config\.\w+$/.test(file);
  const project = await openProject(io, { config: flags.config ?? files.find(isConfig), stage: flags.stage });
  checkModel(flags.model, project);
  const checks = new Map<string, () => Promise<unknown>>();
  for (const file of files) {
    checks.set(shortPath(file), async () =>
      isConfig(file)
        ? checkConfig(await openProject(io, { config: file, stage: flags.stage }))
        : check(project, readRunFile(file), flags),
    );
  }
  if (!files.length) {
    if (project.configPath) checks.set(shortPath(project.configPath), async () => checkConfig(project));
    for (const ref of Object.keys(project.host.agents)) checks.set(ref, () => check(project, agentById(ref), flags));
  }
  if (!checks.size) {
    throw new StepwellError(
      "invalid",
      "PROJECT_NOT_FOUND",
      "There is no config and no agents folder here. Name a manifest, or run stepwell init.",
    );
  }

  const errors: { code: string; message: string; details?: unknown }[] = [];
  for (const [name, attempt] of checks) {
    try {
      await attempt();
      if (flags.format === "pretty") io.stdout.write(`${paint(io.stdout, "green", "✓")} ${inert(name)} is valid\n`);
    } catch (error) {
      if (!(error instanceof StepwellError)) throw error;
      errors.push({ code: error.code, message: error.message, details: error.details });
      note(io, error.message);
    }
  }
  if (flags.format === "json") printJson(io, { valid: !errors.length, errors });
  return errors.length ? EXIT.badInput : EXIT.completed;
}

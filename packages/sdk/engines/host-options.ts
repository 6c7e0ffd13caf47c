import { manifest } from "../../core/schema/manifest.ts";
import { parseDocument } from "../../core/schema/parse.ts";
import type { Env, WrittenConfig } from "../../engine/host/config.ts";
import type { Host, UserModule } from "../../engine/host/host.ts";
import { projectOf } from "../../local/project/load.ts";
import { checkStage, staged } from "../../local/project/stages.ts";
import { type Agents, agentsById } from "./define.ts";

/** What a project keeps in its config, its agents folder and its module, given as values. */
export interface HostOptions extends UserModule {
  /** The config file's shape. Paths in it are relative to the working folder. */
  configuration?: WrittenConfig;
  /** Which of its `stages` to use. */
  stage?: string;
  agents?: Agents;
  /** Where `{ env: NAME }` and providers' keys are looked up. `process.env` by default. */
  environment?: Env;
}

export async function hostOf(options: HostOptions): Promise<Host> {
  const { configuration = {}, stage } = options;
  if (stage !== undefined) checkStage(configuration, stage, false);
  const { config } = staged(configuration, stage);
  const { host } = await projectOf(config, process.cwd());
  const { module } = host;
  const given = Object.entries(agentsById(options.agents));
  return {
    config,
    env: options.environment ?? host.env,
    agents: {
      ...host.agents,
      ...Object.fromEntries(given.map(([id, agent]) => [id, parseDocument(manifest, agent, "MANIFEST_INVALID")])),
    },
    module: {
      tools: [...(module.tools ?? []), ...(options.tools ?? [])],
      // A runner may register a plugin after its first turn.
      get plugins() {
        return [...(module.plugins ?? []), ...(options.plugins ?? [])];
      },
      providers: { ...module.providers, ...options.providers },
      functions: { ...module.functions, ...options.functions },
      sources: { ...module.sources, ...options.sources },
      credentials: options.credentials ?? module.credentials,
    },
  };
}

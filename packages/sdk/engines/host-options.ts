import { agentsById, manifestsOf, withAgentsTools } from "../../engine/host/agents.ts";
import type { Env, WrittenConfig } from "../../engine/host/config.ts";
import type { Host, UserModule } from "../../engine/host/host.ts";
import { projectOf } from "../../local/project/load.ts";
import { checkStage, staged } from "../../local/project/stages.ts";

/** What a project keeps in its config, its agents folder and its module, given as values. */
export interface HostOptions extends UserModule {
  /** The config file's shape. Paths in it are relative to the working folder. */
  configuration?: WrittenConfig;
  /** Which of its `stages` to use. */
  stage?: string;

  /** Where `{ env: NAME }` and providers' keys are looked up. `process.env` by default. */
  environment?: Env;
}

export async function hostOf(options: HostOptions): Promise<Host> {
  const { configuration = {}, stage } = options;
  if (stage !== undefined) checkStage(configuration, stage, false);
  const { config } = staged(configuration, stage);
  const { host } = await projectOf(config, process.cwd());
  const { module } = host;

  return {
    config,
    env: options.environment ?? host.env,
    agents: { ...host.agents, ...manifestsOf(options.agents) },
    module: withAgentsTools({
      agents: { ...agentsById(module.agents), ...agentsById(options.agents) },
      tools: [...(module.tools ?? []), ...(options.tools ?? [])],
      // A runner may register a plugin after its first turn.
      get plugins() {
        return [...(module.plugins ?? []), ...(options.plugins ?? [])];
      },
      providers: { ...module.providers, ...options.providers },
      functions: { ...module.functions, ...options.functions },
      sources: { ...module.sources, ...options.sources },
      credentials: options.credentials ?? module.credentials,
    }),
  };
}

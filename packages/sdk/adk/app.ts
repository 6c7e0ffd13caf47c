import type { Manifest } from "../../core/schema/manifest.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Plugin } from "../../engine/sessions/agents/plugin.ts";
import { refuseOthers } from "../engines/options.ts";
import { addNamed, BaseNode, type Code, describeTree } from "./node.ts";

/** An agent or workflow, a manifest, or the id of a manifest that the engine has. */
export type Root = BaseNode | Manifest | { ref: string };

/** Every turn can be resumed and every response finds its call, so `isResumable` has nothing to switch on. */
export type ResumabilityConfig = { isResumable?: boolean };

export interface AppOptions {
  name: string;
  rootAgent: Root;
  plugins?: Plugin[];
  resumabilityConfig?: ResumabilityConfig;
}

export class App {
  readonly name: string;
  readonly rootAgent: Root;
  readonly plugins: Plugin[];
  readonly resumabilityConfig: ResumabilityConfig | undefined;

  constructor(options: AppOptions) {
    refuseOthers("App", options, ["name", "rootAgent", "plugins", "resumabilityConfig"]);
    this.name = options.name;
    this.rootAgent = options.rootAgent;
    this.plugins = options.plugins ?? [];
    this.resumabilityConfig = options.resumabilityConfig;
  }
}

/** What a deployed module must export for these to run there: `export const { tools, functions, plugins } = moduleOf(app)`. */
export function moduleOf(...sources: (App | BaseNode)[]): Code & { plugins: Plugin[] } {
  const module: Code & { plugins: Plugin[] } = { tools: [], functions: {}, plugins: [] };
  for (const source of sources) {
    const { rootAgent, plugins } = source instanceof BaseNode ? { rootAgent: source, plugins: [] } : source;
    for (const plugin of plugins) addNamed(module.plugins, plugin, "plugin");
    if (!(rootAgent instanceof BaseNode)) continue;
    const functions: Code["functions"] = {};
    describeTree(rootAgent, { tools: module.tools, functions });
    for (const [name, code] of Object.entries(functions)) {
      if ((module.functions[name] ?? code) !== code) {
        throw new StepwellError(
          "invalid",
          "NAME_TAKEN",
          `Two different functions are named "${name}". Rename one agent.`,
        );
      }
      module.functions[name] = code;
    }
  }
  return module;
}

import type { Fields } from "../../core/sessions/event-schema.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { DOES_NOTHING, type Hooks, type Plugin, type ToolInfo } from "../../engine/sessions/agents/plugin.ts";

type Given<Hook extends keyof Hooks> = Parameters<Hooks[Hook]>[0];
type Gives<Hook extends keyof Hooks> = ReturnType<Hooks[Hook]>;

/** Override the hooks that you need. A hook that returns a value answers, and later plugins are not asked. */
export abstract class BasePlugin implements Hooks {
  readonly name: string;

  static {
    for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(BasePlugin.prototype))) {
      if (name !== "constructor") Object.assign(value as object, { [DOES_NOTHING]: true });
    }
  }

  constructor(name: string) {
    this.name = name;
  }

  onUserMessageCallback(_: Given<"onUserMessageCallback">): Gives<"onUserMessageCallback"> {}
  beforeRunCallback(_: Given<"beforeRunCallback">): Gives<"beforeRunCallback"> {}
  onEventCallback(_: Given<"onEventCallback">): Gives<"onEventCallback"> {}
  afterRunCallback(_: Given<"afterRunCallback">): Gives<"afterRunCallback"> {}
  beforeAgentCallback(_: Given<"beforeAgentCallback">): Gives<"beforeAgentCallback"> {}
  afterAgentCallback(_: Given<"afterAgentCallback">): Gives<"afterAgentCallback"> {}
  beforeNodeCallback(_: Given<"beforeNodeCallback">): Gives<"beforeNodeCallback"> {
    return undefined;
  }
  afterNodeCallback(_: Given<"afterNodeCallback">): Gives<"afterNodeCallback"> {
    return undefined;
  }
  beforeToolSelection(_: Given<"beforeToolSelection">): Gives<"beforeToolSelection"> {}
  beforeModelCallback(_: Given<"beforeModelCallback">): Gives<"beforeModelCallback"> {}
  afterModelCallback(_: Given<"afterModelCallback">): Gives<"afterModelCallback"> {}
  onModelErrorCallback(_: Given<"onModelErrorCallback">): Gives<"onModelErrorCallback"> {}
  beforeToolCallback(_: Given<"beforeToolCallback">): Gives<"beforeToolCallback"> {}
  afterToolCallback(_: Given<"afterToolCallback">): Gives<"afterToolCallback"> {}
  onToolErrorCallback(_: Given<"onToolErrorCallback">): Gives<"onToolErrorCallback"> {}
}

const NOT_BUILT = ["beforeContextCompaction", "afterContextCompaction"];

/** A runner's plugins, in the order in which they are asked. */
export class PluginManager {
  readonly #plugins: Plugin[] = [];

  constructor(plugins: Plugin[] = []) {
    for (const plugin of plugins) this.registerPlugin(plugin);
  }

  get plugins(): readonly Plugin[] {
    return this.#plugins;
  }

  get hasPlugins(): boolean {
    return this.#plugins.length > 0;
  }

  registerPlugin(plugin: Plugin): void {
    if (!plugin?.name) throw new StepwellError("invalid", "PLUGIN_INVALID", "A plugin has no name. Give it one.");
    if (this.getPlugin(plugin.name)) {
      throw new StepwellError("invalid", "NAME_TAKEN", `Two plugins are named "${plugin.name}". Rename one.`);
    }
    const hook = NOT_BUILT.find((name) => name in plugin);
    if (hook) {
      const message = `Stepwell does not support the hook ${hook}. Remove it from "${plugin.name}", and watch the run's context.reduced events.`;
      throw new StepwellError("invalid", "OPTION_UNSUPPORTED", message);
    }
    this.#plugins.push(plugin);
  }

  getPlugin(name: string): Plugin | undefined {
    return this.#plugins.find((plugin) => plugin.name === name);
  }
}

export const PolicyOutcome = { ALLOW: "ALLOW", DENY: "DENY", CONFIRM: "CONFIRM" } as const;

type Verdict = { outcome: string; reason?: string };
export interface BasePolicyEngine {
  evaluate(call: { tool: ToolInfo; toolArgs: Fields }): Verdict | Promise<Verdict>;
}

/** Asks a policy written in code about each tool call. Any outcome but ALLOW or CONFIRM denies it. */
export class SecurityPlugin extends BasePlugin {
  readonly #policy: BasePolicyEngine | undefined;

  constructor({ policyEngine }: { policyEngine?: BasePolicyEngine } = {}) {
    super("security_plugin");
    this.#policy = policyEngine;
  }

  override async beforeToolCallback({
    tool,
    toolArgs,
    toolContext,
  }: Given<"beforeToolCallback">): Promise<Fields | undefined> {
    if (!this.#policy) return undefined;
    const { outcome, reason } = await this.#policy.evaluate({ tool, toolArgs });
    if (outcome === PolicyOutcome.ALLOW) return undefined;
    if (outcome !== PolicyOutcome.CONFIRM) return { error: `The policy denies this call. ${reason ?? ""}`.trim() };
    if (!toolContext.toolConfirmation?.confirmed) toolContext.requestConfirmation({ hint: reason });
    return undefined;
  }
}

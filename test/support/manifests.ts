import type { Reply, Rule } from "./model.ts";

/** A manifest on the fixture project's model. */
export const manifestOf = (steps: object[], more: object = {}) => ({
  schemaVersion: "1.0",
  model: { provider: "mock", model: "echo" },
  steps,
  ...more,
});

/** A prompt step whose id is also its prompt, unless it is given another. */
export const say = (id: string, more: object = {}) => ({ id, type: "prompt", prompt: id, ...more });

export const sayEach = (count: number) => Array.from({ length: count }, (_, n) => say(`s${n + 1}`));

export const gate = (id: string, more: object = {}) => ({ id, type: "approval", prompt: "Go on?", ...more });

export const forEach = (source: string, steps: object[], more: object = {}) => ({
  id: "each",
  type: "loop",
  loop: { source, ...more },
  steps,
});

export const declare = (values: Record<string, unknown>) => ({
  variables: Object.entries(values).map(([key, value]) => ({
    key,
    type: typeof value === "object" ? "json" : typeof value,
    value,
  })),
});

export const QUICK_RETRIES = { policies: { modelRetry: { initialDelayMs: 0 } } };

/** A request to the fixture project's agent that has every tool. */
export const askDesk = (more: object = {}) => ({ agent: { ref: "desk" }, goal: "Help me", ...more });

export const use = (name: string, input: unknown = {}) => ({ name, input });

/** A model that asks for the given calls, and then answers with their results. */
export const proposes =
  (...tools: NonNullable<Reply["tools"]>): Rule =>
  ({ toolResults }) =>
    toolResults.length ? { text: toolResults.join("\n") } : { tools };

export const call = (tool: string, input?: unknown, more: object = {}) => ({
  id: tool,
  type: "tool",
  tool,
  input,
  ...more,
});

export const sleep = (duration: unknown, more: object = {}) => ({ id: "pause", type: "sleep", duration, ...more });

export const waitFor = (signal: unknown, key?: unknown, more: object = {}) => ({
  id: "wait",
  type: "wait",
  signal,
  key,
  ...more,
});

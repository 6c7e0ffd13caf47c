import type { JsonObject } from "../values/json.ts";
import type { Step } from "./manifest.ts";
import type { Common } from "./turn-steps.ts";

/**
 * Marks the manifest that stands for an agent written as a function. It has no schema, so no request can hold one.
 * `name` is the agent's in the host's module. With `takesAny`, variables need not be declared.
 */
export type FunctionSpec = { name: string; input?: JsonObject; takesAny?: boolean };

/** `step.run`. Its code exists only in the invocation that is running the function. */
export type RunStep = Common & {
  type: "run";
  effect?: "read" | "idempotent" | "irreversible";
  retries?: number;
  timeoutMs?: number;
};

/** Names a step: by its place in a manifest's program, or for a function's step as `type:path`. */
export type StepKey = number | string;

const OCCURRENCE = /#\d+$/;

/** Tells the calls with one id apart: `send`, `send#2`. An id that ends like that is numbered from the first. */
export const pathOfCall = (id: string, occurrence: number): string =>
  occurrence > 1 || OCCURRENCE.test(id) ? `${id}#${occurrence}` : id;

export const keyOfCall = (type: Step["type"], path: string): string => `${type}:${path}`;

export const typeOfKey = (key: string): Step["type"] => key.slice(0, key.indexOf(":")) as Step["type"];

export const pathOfKey = (key: string): string => key.slice(key.indexOf(":") + 1);

export const idOfPath = (path: string): string => path.replace(OCCURRENCE, "");

/** Such a step does no work, so it can be closed and opened again with nothing lost. */
export const isWaitType = (type: Step["type"]): boolean => type === "sleep" || type === "wait" || type === "approval";

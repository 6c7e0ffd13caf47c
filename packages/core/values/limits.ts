import { StepwellError } from "./errors.ts";

const MB = 1024 * 1024;

export const LIMITS = {
  requestBytes: 4 * MB,
  manifestDepth: 128,
  manifestNodes: 100_000,
  valueBytes: 32 * MB,
  /** The stored values that one step or one response may have in memory at once. */
  readBytes: 64 * MB,
  /** What one commit may add to the log. A step can keep its output in a few forms: as text, parsed, as a loop's items. */
  commitBytes: 128 * MB,
  /** Objects, lists and their items in one JSON text. Parsed, each takes far more room than its few characters. */
  jsonNodes: 2_000_000,
  /** Above this, the API and callbacks give a value's URL in its place. */
  shownValueBytes: MB,
  tasksPerRun: 100_000,
  iterationsPerRun: 1_000_000,
  subRunsPerRun: 10_000,
  subRunDepth: 8,
  /** What conditions may cost in one commit, or for one reply's calls, in operations. It is about a second's work. */
  conditionOperations: 20_000_000,
  branches: 64,
  toolCallsPerReply: 128,
  conversationMessages: 500,
  conversationBytes: 2 * MB,
  /** A function's results are read again whenever it wakes. */
  functionResultBytes: 64 * MB,
  /** `step.run` shares its invocation with the function, which must first catch up. */
  runStepTimeoutMs: 840_000,
  webhookBytes: MB,
  signalBytes: 256 * 1024,
  signalKeyBytes: 256,
  signalDays: 30,
  /** How many signals one wait may list. */
  signalNames: 8,
  /** Lambda stops a function at 900 s, and the result must be committed before then. */
  taskTimeoutMs: 870_000,
} as const;

export const DEFAULTS = {
  modelTimeoutMs: 120_000,
  toolTimeoutMs: 30_000,
  webhookTimeoutMs: 30_000,
  codeTimeoutMs: 60_000,
  maxSteps: 10,
  maxToolCalls: 25,
  maxConcurrency: 8,
} as const;

/** Called before a value is built, since building it could take all of the memory that there is. */
export function checkValueSize(bytes: number, what: string): void {
  if (bytes <= LIMITS.valueBytes) return;
  const message = `${what} would be larger than the limit of 32 MB for one value. Refer to less, or to a part of it.`;
  throw new StepwellError("too_large", "VALUE_TOO_LARGE", message);
}

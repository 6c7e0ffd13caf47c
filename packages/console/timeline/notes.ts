import type { Failure } from "../../core/values/errors.ts";
import type { Json } from "../../core/values/json.ts";
import type { Usage } from "../../core/values/usage.ts";
import { duration, plural, words } from "../format.ts";

type Texts =
  | "agent"
  | "approvalId"
  | "childRunId"
  | "code"
  | "decidedBy"
  | "delta"
  | "deltaUrl"
  | "effect"
  | "keyId"
  | "language"
  | "manifestId"
  | "message"
  | "method"
  | "model"
  | "provider"
  | "purpose"
  | "reason"
  | "ruleId"
  | "runId"
  | "stack"
  | "stage"
  | "stepType"
  | "text"
  | "toolCallId"
  | "toolName";
type Numbers = "attempt" | "delayMs" | "iteration" | "iterations" | "parentFrameId" | "score" | "taskId";
type Flags = "approved" | "expired" | "handled" | "success";

/** The fields of `data` that the console reads, over all types of event. */
export type Data = Partial<Record<Texts, string> & Record<Numbers, number> & Record<Flags, boolean>> & {
  error?: Failure;
  usage?: Usage;
  status?: string | number;
  [field: string]: Json | undefined;
};

const RULINGS: Record<string, string> = {
  allow: "allows the call.",
  deny: "denies the call.",
  mask: "masks fields of the call.",
  require_approval: "asks for an approval.",
};

const SETTLEMENTS: Record<string, string> = {
  output: "said that the call acted.",
  error: "said that the call failed.",
  retry: "let the call run again.",
};

const sentence = (...parts: (string | number | false | undefined)[]): string => parts.filter(Boolean).join(" ");

export const describeDecision = ({ approved, expired, decidedBy }: Data): string =>
  expired ? "Expired" : sentence(approved ? "Approved" : "Denied", decidedBy && `by ${decidedBy}`);

/** A step or a call that a person has refused has not gone wrong, and is not said to have failed. */
export const REFUSALS: Record<string, string> = { APPROVAL_REJECTED: "Denied", APPROVAL_EXPIRED: "Expired" };

export function describeRetry({ attempt, delayMs, error, reason, taskId }: Data): string {
  if (taskId === undefined) return sentence(`Asking again (${words(reason ?? "").toLowerCase()}).`, error?.message);
  return sentence(`Attempt ${attempt} failed.`, error?.message, delayMs && `Next try in ${duration(delayMs)}.`);
}

/** A sentence for an event that begins and ends nothing. Undefined for one that an operator can do without. */
export function describeEvent(type: string, data: Data): string | undefined {
  switch (type) {
    case "policy.decision":
      return sentence("The policy", data.ruleId && `rule ${data.ruleId}`, RULINGS[data.effect ?? ""], data.reason);
    case "diagnostic":
      return data.message ?? `${words(data.code ?? type)}.`;
    case "call.abandoned":
      return "An irreversible call was under way, and may or may not have acted.";
    case "call.resolved":
      return `${data.decidedBy ?? "An operator"} ${SETTLEMENTS[String(data.answer)]}`;
    case "wait.started": {
      const what = data.signal ? `Waits for ${[data.signal].flat().join(" or ")}` : "Sleeps";
      const until = data.until && `until ${new Date(String(data.until)).toLocaleString()}`;
      return `${sentence(what, data.key ? `with the key ${data.key}` : undefined, until as string | undefined)}.`;
    }
    case "signal.received":
      return `The signal ${data.name} has come.`;
    case "loop.goal.met":
      return `The goal was met in iteration ${data.iteration}.`;
    case "agent.loop.stage":
      return data.score === undefined ? undefined : `Round ${data.iteration}: ${data.stage} scored ${data.score}.`;
    case "agent.loop.completed":
      return `The answer was ${data.success ? "" : "not "}good enough after ${plural(data.iterations ?? 0, "round")}.`;
    case "contract.fallback":
      return sentence(data.error?.message, `The agent ${data.agent} takes over.`);
    case "checkpoint.saved":
    case "model.usage":
    case "session.event":
    case "agent.loop.iteration":
      return undefined;
    default:
      return `${words(type)}.`;
  }
}

import type { ApprovalNeed, Proposal, Reply, Verdict } from "../../core/record/inputs.ts";
import type { PolicyRule } from "../../core/schema/governance.ts";
import type { PromptStep, ToolStep } from "../../core/schema/manifest.ts";
import { callsOf, type ToolCall } from "../../core/schema/messages.ts";
import { suggest } from "../../core/schema/parse.ts";
import { type Failure, failure, messageOf, StepwellError } from "../../core/values/errors.ts";
import type { Cost } from "../../core/values/expression.ts";
import type { Json } from "../../core/values/json.ts";
import { canonical, isObject, type JsonObject, own } from "../../core/values/json.ts";
import { DEFAULTS, LIMITS } from "../../core/values/limits.ts";
import { mask } from "../../core/values/mask.ts";
import type { ModelReply } from "../host/model.ts";
import type { Tool } from "../host/tool.ts";
import type { Assignment } from "../runs/assignment.ts";
import { isBarred, notRepeated } from "../runs/effects.ts";
import type { MadeEffect } from "../runs/transcript.ts";
import { type Callable, type Catalog, catalogFor, hostNameOf, isForbidden, parseInput } from "./catalog.ts";
import { type Ruling, rule } from "./policy.ts";

const refuse = (code: string, message: string): Verdict => ({ do: "answer", error: failure(code, message) });

type Caller = Pick<Assignment, "engine" | "plan" | "run">;

const ruleSetsOf = ({ engine, plan }: Caller): PolicyRule[][] => [
  engine.host.config.policy ?? [],
  plan.settings.policy ?? [],
];

/** Parsed arguments as rules see them. A schema's transform may have made what JSON cannot hold. */
export function asSeen(value: unknown, raw: JsonObject): JsonObject {
  const text = JSON.stringify(value, (_, inner: unknown) => (typeof inner === "bigint" ? String(inner) : inner));
  return text === undefined ? raw : (JSON.parse(text) as JsonObject);
}

export function rulingFor(caller: Caller, name: string, input: JsonObject, tool?: Tool, cost?: Cost): Ruling {
  const names = tool ? [name, hostNameOf(tool)] : [name];
  return rule(ruleSetsOf(caller), { names, input, tenant: caller.run.tenant }, cost);
}

export const denial = ({ id, reason }: PolicyRule, toolName: string): Failure =>
  failure("POLICY_DENIED", `The call to "${toolName}" was denied by policy${reason ? `: ${reason}` : "."}`, {
    toolName,
    ruleId: id,
  });

/** A call is not made again for a later iteration of the outer loop. A transcript of format 1 can also hold a time-out. */
function repeatOf(effects: MadeEffect[], name: string, input: JsonObject): Verdict | undefined {
  const wanted = canonical(input);
  const made = effects.findLast(({ call }) => call.name === name && canonical(call.input) === wanted);
  if (made?.result.error?.code === "TOOL_TIMEOUT") return { do: "answer", error: notRepeated() };
  return made?.earlier && !made.result.error ? { do: "answer", output: made.result.output ?? null } : undefined;
}

async function approvalFor(
  callable: Callable,
  value: unknown,
  { approval }: Ruling,
): Promise<ApprovalNeed | undefined> {
  const { requiresApproval, approvalTimeoutMs } = "tool" in callable ? callable.tool : {};
  const needed =
    approval ?? (typeof requiresApproval === "function" ? await requiresApproval(value) : requiresApproval);
  return needed ? { reason: approval?.reason, timeoutMs: approval?.approvalTimeoutMs ?? approvalTimeoutMs } : undefined;
}

async function admit(
  callable: Callable,
  value: unknown,
  ruling: Ruling,
  repeat: Verdict | undefined,
): Promise<Verdict> {
  const { deny } = ruling;
  if (deny) {
    const error = denial(deny, callable.offer.name);
    return deny.onDeny === "continue" ? { do: "answer", error } : { do: "stop", reason: "policy_denied", error };
  }
  const {
    effect = "irreversible",
    retries,
    timeoutMs = DEFAULTS.toolTimeoutMs,
  } = "tool" in callable ? callable.tool : {};
  if (repeat && (effect === "irreversible" || !("error" in repeat))) return repeat;
  const approval = await approvalFor(callable, value, ruling);
  return "agent" in callable
    ? { do: "delegate", agent: callable.agent, approval }
    : { do: "run", effect, timeoutMs, retries, approval };
}

/** The tool's task looks for itself. This spares a person the approval of a call that would then be refused. */
async function unlessBarred(
  { engine, run }: Caller,
  step: PromptStep | ToolStep,
  callable: Callable,
  seen: JsonObject,
  verdict: Verdict,
): Promise<Verdict> {
  const asks = verdict.do === "run" && verdict.effect === "irreversible" && verdict.approval && "tool" in callable;
  const barred =
    asks &&
    step.type === "prompt" &&
    (await isBarred(engine, run, { tool: hostNameOf(callable.tool), input: seen }).catch(() => false));
  return barred ? { do: "answer", error: notRepeated() } : verdict;
}

/** What a schema's own code throws is the call's problem. A limit is the run's. */
function asProblem(error: unknown): { problem: string } {
  if (error instanceof StepwellError && error.kind === "too_large") throw error;
  return { problem: messageOf(error) };
}

/** Validates each call of a reply and applies policy to it. Masked values go no further than this function. */
export async function vetCalls(
  assignment: Caller,
  step: PromptStep | ToolStep,
  catalog: Catalog,
  effects: MadeEffect[],
  { content, malformed }: ModelReply,
): Promise<Pick<Reply, "content" | "proposals">> {
  const cost = { operations: 0 };
  async function vet({ id, name, input: raw }: ToolCall, index: number): Promise<Proposal> {
    const callable = catalog.get(name);
    const problem = own(malformed, id);
    const parsed = callable && (problem === undefined ? await parseInput(callable, raw).catch(asProblem) : { problem });
    // Rules see what the tool would get, so a default or a coerced number cannot slip past them.
    const effective = parsed && "value" in parsed ? asSeen(parsed.value, raw) : raw;
    const tool = callable && "tool" in callable ? callable.tool : undefined;
    const ruling = rulingFor(assignment, name, effective, tool, cost);
    // A misspelt name matches no rule, and its arguments are those meant for a tool that may have one.
    const fields = callable
      ? ruling.maskFields
      : ruleSetsOf(assignment).flatMap((rules) => rules.flatMap(({ maskFields = [] }) => maskFields));
    const hides = (value: JsonObject): boolean => canonical(mask(value, fields)) !== canonical(value);
    const masked = (fields.length > 0 && [raw, effective].some(hides)) || undefined;
    const input = masked ? mask(effective, fields) : raw;
    const proposal = (verdict: Verdict): Proposal => ({ id, name, input, masked, verdict });

    if (isForbidden(assignment.plan, step, name)) {
      const message = `The tool "${name}" is forbidden by the contract, and was not run.`;
      return proposal({
        do: "stop",
        reason: "contract_failed",
        error: failure("CONTRACT_FAILED", message, { violations: [{ kind: "tools", message }] }),
      });
    }
    if (!callable || !parsed)
      return proposal(refuse("TOOL_NOT_FOUND", `Unknown tool "${name}". ${suggest(name, [...catalog.keys()])}`));
    if (index >= LIMITS.toolCallsPerReply)
      return proposal(
        refuse("TOO_MANY_TOOL_CALLS", `One reply may make ${LIMITS.toolCallsPerReply} calls. Make this one later.`),
      );
    if ("problem" in parsed) {
      const cause = fields.length && problem !== undefined ? "they are not a JSON object" : parsed.problem;
      return proposal(refuse("TOOL_INPUT_INVALID", `The arguments are invalid, so the tool was not run: ${cause}`));
    }
    const verdict = await admit(callable, parsed.value, ruling, repeatOf(effects, name, input)).catch(
      (error: unknown) =>
        refuse("TOOL_FAILED", `The call was not run, because its requiresApproval function threw: ${messageOf(error)}`),
    );
    const decisions = ruling.applied.map(({ id: ruleId, effect, reason, maskFields }) => ({
      effect,
      ruleId,
      reason,
      maskFields,
    }));
    return {
      ...proposal(await unlessBarred(assignment, step, callable, masked ? input : effective, verdict)),
      decisions,
    };
  }

  const proposals = await Promise.all(callsOf(content).map(vet));
  const inputOf = ({ id, input }: ToolCall): JsonObject =>
    proposals.find((proposal) => proposal.id === id)?.input ?? input;
  return {
    proposals,
    content: content.map((part) =>
      part.type === "tool-call" ? { ...part, call: { ...part.call, input: inputOf(part.call) } } : part,
    ),
  };
}

/** Vets one call that no model has proposed. */
export async function vetCall(
  caller: Caller,
  step: PromptStep | ToolStep,
  { id, name, input }: Omit<ToolCall, "input"> & { input: Json | undefined },
  given?: Catalog,
): Promise<Proposal> {
  const catalog = given ?? (await catalogFor(caller.engine.host, caller.plan, step, caller.run.tenant));
  const { proposals = [] } = await vetCalls(caller, step, catalog, [], {
    content: [{ type: "tool-call", call: { id, name, input: isObject(input) ? input : {} } }],
    malformed: isObject(input) ? undefined : { [id]: "they are not an object" },
    finishReason: "tool-calls",
  });
  return proposals[0] as Proposal;
}

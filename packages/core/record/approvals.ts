import { nodeAt } from "../schema/program.ts";
import { byteLength, type JsonObject } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import { setSlots } from "../values/scope.ts";
import { type Slot, sizeOf, type Values } from "../values/slots.ts";
import { LAST_DATE_MS } from "../values/time.ts";
import type { Change } from "./change.ts";
import type { Asked } from "./events.ts";
import type { Correction, Decision, Owner, Run } from "./run.ts";
import type { ApprovalWait } from "./waits.ts";
import { dropWait, openApprovals } from "./waits.ts";

/** An approval's id is the way to it: the children to go through, then the wait. */
export const approvalId = (route: number[]): string => `apr_${route.join("_")}`;

export const approvalRoute = (id: string): number[] | undefined =>
  /^apr(_[1-9]\d{0,9})+$/.test(id) ? id.split("_").slice(1).map(Number) : undefined;

export type Fate = "undecided" | "approved" | "refused" | "expired";

export const fateFrom = ({ approved, expired }: Partial<Decision>): Fate =>
  expired ? "expired" : approved ? "approved" : "refused";

/** The hash of a correction follows the fate, after a space. */
function noteFate({ run, values }: Change, id: number, fate: Fate, correction?: Correction): void {
  run.fates ??= {};
  setSlots(values, run.fates, { [id]: { is: correction ? `${fate} ${correction.hash}` : fate } });
}

/** `shown` is what the person who decides will see. */
export function requestApproval(
  change: Change,
  owner: Owner,
  details: JsonObject,
  shown: Record<string, Slot>,
  timeoutMs?: number,
): number {
  const id = change.nextId();
  const deadline = timeoutMs === undefined ? undefined : Math.min(change.now + timeoutMs, LAST_DATE_MS);
  const request = {
    id: approvalId([id]),
    runId: change.run.runId,
    stepId: nodeAt(change.plan.program, owner.step).step.id,
    ...details,
    requestedAt: new Date(change.now).toISOString(),
    expiresAt: deadline === undefined ? undefined : new Date(deadline).toISOString(),
  };
  change.run.waits.push({
    kind: "approval",
    id,
    owner,
    deadline,
    request: { fields: { request: change.values.put(request), ...shown } },
  });
  noteFate(change, id, "undecided");
  change.emit("approval.requested", owner, { ...request, approvalId: request.id }, shown);
  return id;
}

/** A fork asks what the run before it had asked, as its own question. */
export function askAgain(change: Change, wait: ApprovalWait): void {
  const { run, values } = change;
  const { request: asked = { is: {} }, ...shown } = "fields" in wait.request ? wait.request.fields : {};
  const request = { ...(values.get(asked) as Asked), runId: run.runId };
  run.waits.push({ ...wait, request: { fields: { request: values.put(request), ...shown } } });
  noteFate(change, wait.id, "undecided");
  change.emit("approval.requested", wait.owner, { ...request, approvalId: request.id }, shown);
}

export function decide(change: Change, wait: ApprovalWait, answer: Omit<Decision, "respondedAt">): void {
  const decision: Decision = { ...answer, respondedAt: new Date(change.now).toISOString() };
  const { response, correction, ...rest } = decision;
  wait.decision = change.values.put(decision);
  noteFate(change, wait.id, fateFrom(decision), correction);
  const data = { approvalId: approvalId([wait.id]), ...rest, hasResponse: response !== undefined };
  change.emit("approval.resolved", wait.owner, data, {
    response: response === undefined ? undefined : change.values.put(response),
    input: correction && change.values.put(correction.input),
  });
}

/** Gives a decision to the wait's owner, once. */
export function takeDecision({ run, values }: Change, id: number): Decision | undefined {
  const wait = run.waits.find((one) => one.kind === "approval" && one.id === id) as ApprovalWait | undefined;
  if (!wait?.decision) return undefined;
  dropWait(run, wait);
  return values.get(wait.decision);
}

/** How large one value of an approval may be, and all of them together. `omitted` names those that are left out. */
export type Shown = { eachBytes: number; allBytes: number };

const SHOWN: Shown = { eachBytes: LIMITS.shownValueBytes, allBytes: LIMITS.requestBytes };

/** The values of an approval that can be large. */
export const APPROVAL_VALUES = ["prompt", "input", "details"];

/** The run's own open approvals, then those of its children. */
export function pendingApprovals(values: Values, run: Run, { eachBytes, allBytes }: Shown = SHOWN): JsonObject[] {
  let left = allBytes;
  const trim = <T>(fields: Record<string, T>, size: (value: T) => number): [Record<string, T>, string[]] => {
    const omitted = APPROVAL_VALUES.filter((name) => {
      const bytes = fields[name] === undefined ? 0 : size(fields[name]);
      if (bytes > Math.min(eachBytes, left)) return true;
      left -= bytes;
      return false;
    });
    return [Object.fromEntries(Object.entries(fields).filter(([name]) => !omitted.includes(name))), omitted];
  };
  const noting = (approval: JsonObject, names: string[]): JsonObject =>
    names.length ? { ...approval, omitted: [...((approval.omitted ?? []) as string[]), ...names] } : approval;

  const trimmed = openApprovals(run).map(({ request }) => trim("fields" in request ? request.fields : {}, sizeOf));
  const requests = values.getAll(trimmed.map(([fields]) => ({ fields }))) as JsonObject[];
  const below = values.getAll(run.stop ? [] : run.children.flatMap((child) => child.approvals ?? [])) as JsonObject[][];
  return [
    ...requests.map(({ request, ...shown }, at) =>
      noting({ ...(request as JsonObject), ...shown }, trimmed[at]?.[1] ?? []),
    ),
    ...below.flat().map((approval) => noting(...trim(approval, byteLength))),
  ];
}

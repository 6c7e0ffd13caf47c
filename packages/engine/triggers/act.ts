import { keyProblem } from "../../core/record/signals.ts";
import { identifier } from "../../core/schema/fields.ts";
import { parseDocument } from "../../core/schema/parse.ts";
import type { TriggerConfig, TriggerRoute } from "../../core/schema/trigger.ts";
import { actionOf, routesOf } from "../../core/schema/trigger.ts";
import type { SessionKey } from "../../core/sessions/turn.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";
import { digest } from "../host/ids.ts";
import type { Found } from "../runs/create.ts";
import { findEarlier } from "../runs/create.ts";
import { decideApproval } from "../runs/decide.ts";
import { storeOf } from "../sessions/store/keys.ts";
import { createSession, createSessionRequest } from "../sessions/store/sessions.ts";
import { submitTurn } from "../sessions/turns/submit-turn.ts";
import { sendSignal } from "../signals/send.ts";
import { prepare } from "../submit/prepare.ts";
import { submit } from "../submit/submit.ts";
import { tenantExists } from "../tenants/tenants.ts";
import type { Delivery } from "./deliveries.ts";
import { tenantOf } from "./deliveries.ts";
import type { Match, Matched, Payload } from "./match.ts";
import { matchTrigger } from "./match.ts";

/** A delivery whose signature was right. `ids` are those of its source. */
export type Verified = Payload & { ids: string[]; origin: string; isHeld?: boolean };

/** What one route has made of a delivery. */
export type Result = Pick<Delivery, "outcome" | "route" | "runId" | "reason"> & { error?: StepwellError };

const BAD_PAYLOAD = ["PAYLOAD_INVALID", "VARIABLES_INVALID", "MESSAGE_EMPTY"];

/** No delivery could start a run until the operator has mended something. */
const isHostFault = ({ kind, code }: StepwellError): boolean => kind === "invalid" && !BAD_PAYLOAD.includes(code);

const badPayload = (message: string): StepwellError => new StepwellError("invalid", "PAYLOAD_INVALID", message);

async function requireItsTenant({ table }: Engine, trigger: TriggerConfig, named?: string): Promise<string> {
  const tenant = named ?? tenantOf(trigger);
  if (identifier.safeParse(tenant).success && (await tenantExists(table, tenant))) return tenant;
  if (named) throw badPayload(`tenantFrom gives ${JSON.stringify(named.slice(0, 128))}, and there is no such tenant.`);
  const message = `The trigger's tenant, ${tenant}, does not exist. Create it, or correct the trigger's tenant.`;
  throw new StepwellError("invalid", "TENANT_NOT_FOUND", message);
}

/** Why a trigger can start no run, if that is so. */
export async function problemOf(engine: Engine, trigger: TriggerConfig): Promise<string | undefined> {
  const check = async ({ agent, callback, goal, tenantFrom }: TriggerRoute): Promise<void> => {
    if (!tenantFrom) await requireItsTenant(engine, trigger);
    if (agent) await prepare(engine.host, { agent: { ref: agent }, callback, goal });
  };
  const secrets = [trigger.secret ?? []].flat();
  if (secrets.length && !secrets.some(({ env }) => engine.host.env[env]?.trim()))
    return `Its secret, ${secrets[0]?.env}, is not set, so every delivery is refused.`;
  for (const route of routesOf(trigger)) {
    const error: unknown = await check(route).catch((thrown: unknown) => thrown);
    if (error instanceof StepwellError && isHostFault(error)) return error.message;
    if (error && !(error instanceof StepwellError && BAD_PAYLOAD.includes(error.code))) throw error;
  }
  return undefined;
}

/** One route at work. A delivery that shares any of `keys` with an earlier one does nothing. */
type Acting = {
  engine: Engine;
  name: string;
  trigger: TriggerConfig;
  tenant: string;
  route: TriggerRoute;
  keys: string[];
  delivery: Verified;
};

/** Known before the run is, so that the sender of a delivery which is held can be told. */
const heldRunId = (name: string, { ids }: Verified, suffix: string): string =>
  `run_${digest(name + suffix, ids[0] ?? "").slice(0, 24)}`;

function duplicate({ trigger, route, keys, delivery: { ids } }: Acting, { key = "", runId }: Partial<Found>): Result {
  const at = keys.indexOf(key) % (route === trigger ? keys.length / 2 : keys.length);
  const reasons = {
    "Its dedupeKey is that of an earlier delivery.": at >= ids.length,
    "Its body is that of an earlier delivery with another id. GitHub signs only the body, so it is taken for a replay.":
      at > 0,
    "Its body is that of an earlier delivery, and its sender gave it no delivery id.": ids[0]?.startsWith("body:"),
  };
  return { outcome: "duplicate", runId, reason: Object.entries(reasons).find(([, holds]) => holds)?.[0] };
}

async function startRun(acting: Acting, { variables = [], metadata, goal }: Matched, runId?: string): Promise<Result> {
  const { engine, name, tenant, route, keys, delivery } = acting;
  const { agent = "", budget, timeoutMs, callback } = route;
  const request = {
    ...{ runId, agent: { ref: agent }, goal, budget, timeoutMs, callback },
    variables: Object.fromEntries(variables.map(({ key, value }) => [key, value])),
    metadata: { ...metadata, trigger: name },
  };
  const submitted = await submit(engine, { tenant, request, keys, origin: delivery.origin, unattended: true });
  return "run" in submitted ? { outcome: "started", runId: submitted.run.runId } : duplicate(acting, submitted.earlier);
}

/** The variables go to the session's state, from which a manifest's turn takes them. */
async function startTurn(acting: Acting, { session, variables = [], metadata, goal }: Matched): Promise<Result> {
  const { engine, name, tenant, route, keys, delivery } = acting;
  const { agent = "", budget, timeoutMs, callback } = route;
  const earlier = await findEarlier(engine, tenant, keys);
  if (earlier) return duplicate(acting, earlier);
  const key = parseDocument(createSessionRequest, session, "PAYLOAD_INVALID") as SessionKey;
  await createSession(storeOf(engine, tenant), key).catch((error: unknown) => {
    if (!(error instanceof StepwellError && error.code === "SESSION_EXISTS")) throw error;
  });
  const request = {
    agent: { ref: agent },
    newMessage: { role: "user", parts: [{ text: goal }] },
    stateDelta: variables.length ? Object.fromEntries(variables.map((one) => [one.key, one.value])) : undefined,
    runConfig: { budget, timeoutMs, callback },
  };
  const unattended = { keys, metadata: { ...metadata, trigger: name } };
  const { run } = await submitTurn(engine, { tenant, keyId: name, key, request, origin: delivery.origin, unattended });
  return { outcome: "started", runId: run.runId };
}

async function signal(acting: Acting, given: NonNullable<Matched["signal"]>): Promise<Result> {
  const { engine, tenant, keys } = acting;
  const problem = given.key === undefined ? undefined : keyProblem(given.key);
  if (problem) throw badPayload(`${problem}.`);
  const { repeated } = await sendSignal(engine, { tenant, ...given }, keys);
  return repeated ? duplicate(acting, { key: repeated }) : { outcome: "signalled" };
}

/** A decision is taken once by its nature, so it needs no keys. */
async function decide({ engine, name, tenant }: Acting, given: NonNullable<Matched["decide"]>): Promise<Result> {
  const { runId, approvalId, decidedBy = `trigger ${name}`, ...answer } = given;
  if (!identifier.safeParse(runId).success) throw badPayload("decide.runId gives no run's id.");
  await decideApproval(engine, { tenant, runId }, approvalId.slice(0, 200), { ...answer, decidedBy });
  return { outcome: "decided", runId };
}

/** Tells a route from the others by what it does, so that putting them in another order repeats no delivery. */
function suffixOf(trigger: TriggerConfig, at: number): string {
  const actions = routesOf(trigger)
    .slice(0, at + 1)
    .map(actionOf);
  return `\0${actions[at]}\0${actions.filter((one) => one === actions[at]).length}`;
}

async function follow(
  engine: Engine,
  name: string,
  trigger: TriggerConfig,
  at: number,
  match: Matched,
  delivery: Verified,
): Promise<Result> {
  const suffix = suffixOf(trigger, at);
  const runId = match.agent && !match.session ? heldRunId(name, delivery, trigger.routes ? suffix : "") : undefined;
  const plain = [...delivery.ids.map((id) => `id\0${id}`), ...(match.dedupeKey ? [`key\0${match.dedupeKey}`] : [])].map(
    (key) => `trigger\0${name}\0${key}`,
  );
  // A lone action has both kinds of key, and a route heeds both. So an action can be moved into routes and out again.
  const keys = [...(trigger.routes ? [] : plain), ...plain.map((key) => key + suffix)];
  try {
    const tenant = await requireItsTenant(engine, trigger, match.tenant);
    const acting = { engine, name, trigger, tenant, route: routesOf(trigger)[at] as TriggerRoute, keys, delivery };
    const before = trigger.routes && !match.decide && (await findEarlier(engine, tenant, plain));
    if (before) return { outcome: "duplicate", runId: before.runId };
    if (match.signal) return await signal(acting, match.signal);
    if (match.decide) return await decide(acting, match.decide);
    return await (match.session
      ? startTurn(acting, match)
      : startRun(acting, match, delivery.isHeld ? runId : undefined));
  } catch (error) {
    // Not every sender tries again after a 429.
    if (error instanceof StepwellError && error.code === "QUEUE_FULL")
      return { outcome: "held", runId, reason: error.message };
    if (!(error instanceof StepwellError) || error.retryable) throw error;
    return isHostFault(error)
      ? { outcome: "held", runId, reason: error.message }
      : { outcome: "failed", reason: error.message, error };
  }
}

/** Does what each route that matches asks. Doing it again does only what is left. Never empty. */
export async function act(engine: Engine, name: string, trigger: TriggerConfig, delivery: Verified): Promise<Result[]> {
  const { body, headers, event } = delivery;
  const matches = matchTrigger(engine.host, trigger, { body, headers, event });
  const results: Result[] = [];
  for (const [at, match] of matches.entries()) {
    if (match.outcome === "filtered") continue;
    const result =
      match.outcome === "matched"
        ? await follow(engine, name, trigger, at, match, delivery)
        : { ...match, error: badPayload(match.reason) };
    results.push({ ...result, route: trigger.routes && at });
  }
  return results.length ? results : [{ outcome: "filtered", reason: reasonsOf(matches) }];
}

export const reasonsOf = (matches: Match[]): string =>
  [...new Set(matches.flatMap((match) => ("reason" in match ? match.reason : [])))].join("; ");

import type { Run } from "../../core/record/run.ts";
import { openTasks } from "../../core/record/tasks.ts";
import type { TurnHook } from "../../core/record/turn.ts";
import type { Settings, Terms } from "../../core/schema/program.ts";
import type { RunRequest } from "../../core/schema/request.ts";
import type { Turn } from "../../core/sessions/turn.ts";
import { invalid, StepwellError } from "../../core/values/errors.ts";
import { canonical, type JsonObject } from "../../core/values/json.ts";
import { requireGrants } from "../admission/grants.ts";
import { type Balance, balanceOf, stepPrice } from "../billing/balance.ts";
import { loadAccount, requireMonthsRoom, type TenantTerms } from "../billing/terms.ts";
import type { Engine } from "../host/engine.ts";
import type { Host } from "../host/host.ts";
import { digest, randomId } from "../host/ids.ts";
import type { Write } from "../host/ports.ts";
import { createRun, type Found, findEarlier } from "../runs/create.ts";
import { startDrivers } from "../runs/drivers.ts";
import { loadRun } from "../runs/records.ts";
import { hostFor, ownKeysOf } from "../tenants/provider-keys.ts";
import { DEFAULT_TENANT } from "../tenants/tenants.ts";
import { flowFor } from "./flow.ts";
import { notInSession, prepare } from "./prepare.ts";

export interface Submission {
  tenant: string;
  request: RunRequest;
  /** A second submission with any of these keys starts nothing. */
  keys?: string[];
  origin?: string;
  traceparent?: string;
  /** The sender cannot be told to try later or kept waiting, so no credit suspends the run and no MCP server is asked. */
  unattended?: boolean;
  queue?: Settings["queue"];
  /** These are written with the run, or not at all. */
  companions?: Write[];
  /** Makes the run a turn in a session. */
  turn?: { settings: Turn; hooks: TurnHook[]; live?: boolean };
}

/** `stored` is the earlier run, unless that has been deleted. */
type Repeated = { earlier: Found; stored?: Run };
type Submitted = { run: Run } | Repeated;

/** A prepaid tenant's balance must cover one step. */
export function requireCredit({ config }: Host, tenant: string, balance: Balance | undefined): void {
  const least = Math.max(stepPrice(config), config.pricing?.modelMultiplier ? 1 : 0);
  if (!balance || balanceOf(balance) >= least) return;
  const message = `The tenant ${tenant} has no credit left. Add credit, then submit again.`;
  throw new StepwellError("no_credit", "CREDIT_EXHAUSTED", message);
}

/** If the tenant's model cost is limited or charged for, the providers whose models need no price. */
export function freeOfCost(host: Host, tenant: string, terms: TenantTerms): string[] | undefined {
  const isCharged = host.config.pricing?.modelMultiplier && tenant !== DEFAULT_TENANT;
  return isCharged || terms.limits?.monthlyModelCostUsd !== undefined ? [...ownKeysOf(host, terms), "echo"] : undefined;
}

/** A run as it is to be stored, once every check of a submission has passed. */
export type Accepted = { start: Parameters<typeof createRun>[1]; settings: Settings };

export async function acceptSubmission(engine: Engine, submission: Submission): Promise<Accepted> {
  const { tenant, request, keys = [], origin, traceparent, unattended, turn, queue } = submission;
  const { table, host, clock } = engine;
  const { balance, terms } = await loadAccount(table, tenant);
  const [ownKeys, { concurrentRuns, monthlyModelCostUsd } = {}] = [ownKeysOf(host, terms), terms.limits];
  const modelMultiplier = host.config.pricing?.modelMultiplier || undefined;

  const { settings, usesDeployed, sent, variables, budget, providers } = await prepare(
    hostFor(engine, tenant, terms),
    request,
    {
      freeOfCost: freeOfCost(host, tenant, terms),
      tenant: unattended || engine.isApart ? undefined : tenant,
      permit: (uses) => requireGrants(engine.table, tenant, uses),
    },
  );
  if (turn && settings.manifest.function)
    throw invalid("REQUEST_INVALID", [{ path: ["agent"], message: notInSession(settings.manifest.function.name) }]);
  const confidential = (usesDeployed && tenant !== DEFAULT_TENANT) || undefined;
  // A session orders its own turns, and their variables are not known yet.
  const flow = turn ? undefined : flowFor(tenant, settings.manifest, variables);
  if (!unattended) requireCredit(host, tenant, balance);
  if (!unattended && providers.some((provider) => !ownKeys.includes(provider)))
    await requireMonthsRoom(table, tenant, terms, clock.now());
  const pinned: Terms = {
    ownKeys: ownKeys.length && !turn?.live ? ownKeys : undefined,
    limitsRuns: concurrentRuns === undefined ? undefined : true,
    limitsCost: monthlyModelCostUsd === undefined ? undefined : true,
    ranksCalls:
      flow?.priority && (!request.manifest || tenant === DEFAULT_TENANT) && !request.agents ? true : undefined,
  };
  const runId = request.runId ?? `run_${randomId()}`;
  const requestHash = keys.length || request.runId ? digest(canonical(request)) : undefined;
  const price = { stepMicroUsd: stepPrice(host.config), modelMultiplier, prepaid: balance !== undefined };
  const start = { tenant, runId, requestHash, variables, budget, ...price };
  const session = turn?.settings as JsonObject | undefined;
  const all: Settings = { ...settings, origin, traceparent, confidential, session, queue, flow, live: turn?.live };
  if (confidential && sent.length) all.sent = sent;
  if (Object.values(pinned).some(Boolean)) all.terms = pinned;
  return { start: { ...start, hooks: turn?.hooks }, settings: all };
}

async function createUnlessRepeated(engine: Engine, submission: Submission): Promise<Submitted> {
  const { tenant, request, keys = [], companions } = submission;
  const earlier = await findEarlier(engine, tenant, keys, request.runId);
  if (earlier) return { earlier };
  const { start, settings } = await acceptSubmission(engine, submission);
  return createRun(engine, start, settings, keys, companions);
}

/** A run that is stored will be driven to a stop. A refusal stores nothing. */
export async function submit(engine: Engine, submission: Submission): Promise<Submitted> {
  const submitted = await createUnlessRepeated(engine, submission);
  return "run" in submitted ? submitted : reviveEarlier(engine, submission.tenant, submitted.earlier);
}

/** The first submission may have failed between its write and its driver, which is why it is being repeated. */
export async function reviveEarlier(engine: Engine, tenant: string, earlier: Found): Promise<Repeated> {
  const stored = await loadRun(engine.table, { tenant, runId: earlier.runId });
  if (stored) await startDrivers(engine, stored, openTasks(stored));
  return { earlier, stored: stored?.deleted ? undefined : stored };
}

/** As `submit`, but a repeat gives the first run, and must be the same request. */
export async function submitOnce(engine: Engine, submission: Submission): Promise<Run> {
  const submitted = await submit(engine, submission);
  return "run" in submitted ? submitted.run : firstRunOf(submitted, submission.request);
}

export function firstRunOf({ earlier: { runId, requestHash }, stored }: Repeated, request: object): Run {
  if (requestHash !== digest(canonical(request))) {
    const message = `This Idempotency-Key or runId was used for a different request, which became ${runId}. Use a new one.`;
    throw new StepwellError("conflict", "IDEMPOTENCY_CONFLICT", message, { runId });
  }
  if (stored) return stored;
  throw new StepwellError(
    "conflict",
    "RUN_DELETED",
    `This request became ${runId}, which has been deleted. Use a new key to run it again.`,
  );
}

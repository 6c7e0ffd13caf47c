import { providerQueueName } from "../../core/flow/calls.ts";
import type { Outcome } from "../../core/record/inputs.ts";
import type { ModelReference } from "../../core/schema/fields.ts";
import type { Failure } from "../../core/values/errors.ts";
import { byteLength, own } from "../../core/values/json.ts";
import { loadAccount, requireMonthsRoom, type TenantTerms } from "../billing/terms.ts";
import { BYTES_PER_TOKEN } from "../context/size.ts";
import type { Model, ModelOutcome, ModelRequest } from "../host/model.ts";
import { resolveModel } from "../models/resolve.ts";
import type { Assignment } from "../runs/assignment.ts";
import { hostFor, ownKeysOf } from "../tenants/provider-keys.ts";

/** What an answer is taken to need until its real usage is known. */
const OUTPUT_TOKENS = 256;

/** On whose key, and within which limits, one task may call models. */
export interface ModelAccess {
  resolve(reference: ModelReference): Model;
  hasOwnKey(model: Model): boolean;
  /** Gives an outcome if the call must wait its turn, and throws if the tenant may spend no more. */
  obstacle(model: Model, request: ModelRequest): Promise<Outcome | undefined>;
}

/** The tenant's terms as a run's calls to a provider see them: with its keys only if the run was submitted with some. */
export async function termsForCalls({
  engine,
  run,
  plan,
}: Pick<Assignment<"model">, "engine" | "run" | "plan">): Promise<TenantTerms> {
  const { ownKeys, limitsCost } = plan.settings.terms ?? {};
  const stored: TenantTerms = ownKeys || limitsCost ? (await loadAccount(engine.table, run.tenant)).terms : {};
  return ownKeys ? stored : { limits: stored.limits };
}

export async function modelAccess(assignment: Assignment<"model">): Promise<ModelAccess> {
  const { engine, run, plan, task } = assignment;
  const { table, host, clock } = engine;
  const { terms: pinned, live } = plan.settings;
  const terms = await termsForCalls(assignment);
  const hasOwnKey = ({ provider }: Model): boolean => ownKeysOf(host, terms).includes(provider);

  async function obstacle(
    model: Model,
    { messages, tools, maxOutputTokens }: ModelRequest,
  ): Promise<Outcome | undefined> {
    const { provider } = model;
    if (pinned?.limitsCost && !hasOwnKey(model)) await requireMonthsRoom(table, run.tenant, terms, clock.now());
    const isLimited =
      !live && !hasOwnKey(model) && Object.keys(own(host.config.providers, provider)?.limits ?? {}).length;
    const hasPlace = run.places?.some((place) => place.task === task.id && place.queue === providerQueueName(provider));
    if (!task.measures && (!isLimited || hasPlace)) return undefined;
    const output = Math.min(maxOutputTokens ?? OUTPUT_TOKENS, OUTPUT_TOKENS);
    return {
      type: "held",
      provider,
      tokens: Math.ceil(byteLength([messages, tools ?? []]) / BYTES_PER_TOKEN) + output,
    };
  }
  return { resolve: (reference) => resolveModel(hostFor(engine, run.tenant, terms), reference), hasOwnKey, obstacle };
}

type Failed = Extract<Outcome, { type: "failed" }>;

/** A host that is there, and is not answering just now. */
const PASSING = /^(ETIMEDOUT|ECONNRESET|ECONNABORTED|EPIPE|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH)$/;

function troubleOf({ code, details }: Failure): Failed["trouble"] {
  if (code === "MODEL_RATE_LIMITED") return "limit";
  if (code === "MODEL_UNREACHABLE") return PASSING.test(String(details?.cause)) ? "outage" : "refused";
  // With a 400, the model wrote what its host could not parse.
  return code === "MODEL_TIMEOUT" || (code === "MODEL_UNAVAILABLE" && details?.status !== 400) ? "outage" : undefined;
}

export const failedCall = (
  { error, retryAfterMs, stack }: Extract<ModelOutcome, { ok: false }>,
  code = error.code,
): Outcome => ({
  stack,
  type: "failed",
  error: { ...error, code },
  retryAfterMs,
  trouble: troubleOf(error),
});

import { StepwellError } from "../../core/values/errors.ts";
import type { TriggerConfig } from "../host/config.ts";
import type { Engine } from "../host/engine.ts";
import { prepare } from "../submit/prepare.ts";
import { submit } from "../submit/submit.ts";
import { tenantExists } from "../tenants/tenants.ts";
import type { Delivery } from "./deliveries.ts";
import { tenantOf } from "./deliveries.ts";
import { matchTrigger, type Payload } from "./match.ts";

/** A delivery whose signature was right. `ids` are those of its source. */
export type Verified = Payload & { ids: string[]; origin: string; runId?: string };

const BAD_PAYLOAD = ["PAYLOAD_INVALID", "VARIABLES_INVALID"];

/** No delivery could start a run until the operator has mended something. */
export const isHostFault = (error: unknown): error is StepwellError =>
  error instanceof StepwellError && error.kind === "invalid" && !BAD_PAYLOAD.includes(error.code);

async function requireItsTenant({ table }: Engine, trigger: TriggerConfig): Promise<void> {
  const tenant = tenantOf(trigger);
  if (await tenantExists(table, tenant)) return;
  const message = `The trigger's tenant, ${tenant}, does not exist. Create it, or correct the trigger's tenant.`;
  throw new StepwellError("invalid", "TENANT_NOT_FOUND", message);
}

/** Why a trigger can start no run, if that is so. */
export async function problemOf(engine: Engine, trigger: TriggerConfig): Promise<string | undefined> {
  try {
    await requireItsTenant(engine, trigger);
    await prepare(engine.host, { agent: { ref: trigger.agent }, callback: trigger.callback });
    return undefined;
  } catch (error) {
    if (isHostFault(error)) return error.message;
    if (error instanceof StepwellError && BAD_PAYLOAD.includes(error.code)) return undefined;
    throw error;
  }
}

const REPLAY =
  "Its body is that of an earlier delivery with another id. GitHub signs only the body, so it is taken for a replay.";

/** Starts a delivery's run, unless it is filtered out or has been seen before. */
export async function startRun(
  engine: Engine,
  name: string,
  trigger: TriggerConfig,
  { ids, origin, runId, ...payload }: Verified,
): Promise<Pick<Delivery, "outcome" | "runId" | "reason">> {
  const match = matchTrigger(engine.host, trigger, payload);
  if (match.outcome === "filtered") return match;
  if (match.outcome === "failed") throw new StepwellError("invalid", "PAYLOAD_INVALID", match.reason);
  await requireItsTenant(engine, trigger);

  const keys = [...ids.map((id) => `id\0${id}`), ...(match.dedupeKey ? [`key\0${match.dedupeKey}`] : [])].map(
    (key) => `trigger\0${name}\0${key}`,
  );
  const { agent, callback } = trigger;
  const request = { runId, agent: { ref: agent }, variables: match.variables, callback, metadata: { trigger: name } };
  const submitted = await submit(engine, { tenant: tenantOf(trigger), request, keys, origin, unattended: true });
  if ("run" in submitted) return { outcome: "started", runId: submitted.run.runId };
  const at = keys.indexOf(submitted.earlier.key ?? "");
  const reason = at >= ids.length ? "Its dedupeKey is that of an earlier delivery." : at > 0 ? REPLAY : undefined;
  return { outcome: "duplicate", runId: submitted.earlier.runId, reason };
}

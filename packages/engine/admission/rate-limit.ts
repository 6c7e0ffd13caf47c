import { StepwellError } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";
import { CONFLICT, put, read, untilWritten } from "../store/documents.ts";

const DEFAULT_PER_SECOND = 500;

type Limited = "submissions" | "signals";

type Bucket = { tokens: number; at: number };

/** Takes permits from the tenant's bucket, which all processes share, a twentieth at a time so that few submissions write it. */
function draw(engine: Engine, tenant: string, what: Limited, perSecond: number): Promise<number> {
  const { table, clock } = engine;
  const key = { pk: `rate#${tenant}`, sk: what };
  return untilWritten(engine, async () => {
    const now = clock.now();
    const { value = { tokens: perSecond, at: now }, version } = await read<Bucket>(table, key);
    const tokens = Math.min(perSecond, value.tokens + (Math.max(0, now - value.at) * perSecond) / 1000);
    const taken = Math.min(Math.floor(tokens), Math.ceil(perSecond / 20));
    if (!taken) return 0;
    return (await table.write([put(key, { tokens: tokens - taken, at: now }, version)])) ? taken : CONFLICT;
  });
}

/** Throws if the tenant is past its rate. */
export async function admit(engine: Engine, tenant: string, what: Limited): Promise<void> {
  const perSecond = engine.host.config.limits?.[`${what}PerSecond`] ?? DEFAULT_PER_SECOND;
  const name = `rate#${tenant}#${what}`;
  const admitted = await engine.locks.hold(name, async () => {
    const now = engine.clock.now();
    const held = engine.permits.get(name);
    const permits =
      held && held.left > 0 && held.until > now
        ? held
        : { left: await draw(engine, tenant, what, perSecond), until: now + 1000 };
    engine.permits.set(name, permits);
    return permits.left-- > 0;
  });
  if (admitted) return;
  const message = `The tenant is past its limit of ${perSecond} ${what} a second. Slow down, or raise limits.${what}PerSecond.`;
  throw new StepwellError("rate_limited", "RATE_LIMITED", message, { retryAfterSeconds: 1 });
}

import { StepwellError } from "../../core/values/errors.ts";
import { type Balance, balanceWrite, emptyBalance, loadBalance } from "../billing/balance.ts";
import type { Engine } from "../host/engine.ts";
import { digest, randomId } from "../host/ids.ts";
import { CONFLICT, put, read, untilWritten } from "../store/documents.ts";
import { wakeWaiters } from "./waiters.ts";

/** Adds credit once for each key. A tenant that was billed afterwards is prepaid from then on. */
export async function addCredit(
  engine: Engine,
  tenant: string,
  microUsd: number,
  idempotencyKey: string = randomId(),
): Promise<Balance> {
  const { table, clock } = engine;
  const receipt = { pk: `credits#${tenant}`, sk: digest(idempotencyKey) };
  const balance = await untilWritten(engine, async () => {
    const { value: earlier } = await read<{ microUsd: number }>(table, receipt);
    const { value = emptyBalance(), version } = await loadBalance(table, tenant);
    if (earlier?.microUsd === microUsd) return value;
    if (earlier)
      throw new StepwellError(
        "conflict",
        "IDEMPOTENCY_CONFLICT",
        `This Idempotency-Key already added ${earlier.microUsd} micro-dollars. Use a new key.`,
      );
    const raised = { ...value, creditMicroUsd: value.creditMicroUsd + microUsd };
    if (!Number.isSafeInteger(raised.creditMicroUsd))
      throw new StepwellError(
        "invalid",
        "CREDIT_TOO_LARGE",
        "The tenant's credit would pass nine billion dollars. Add less.",
      );
    const now = clock.now();
    return (await table.write([balanceWrite(tenant, raised, version, now), put(receipt, { microUsd, at: now }, 0)]))
      ? raised
      : CONFLICT;
  });
  await wakeWaiters(engine, tenant);
  return balance;
}

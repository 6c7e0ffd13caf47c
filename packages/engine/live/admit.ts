import { messageOf, StepwellError } from "../../core/values/errors.ts";
import type { Log, Table } from "../host/ports.ts";
import type { Caller } from "../tenants/auth.ts";
import { authenticate, authorize } from "../tenants/auth.ts";

/** API Gateway's limit. It holds on a server too. */
export const CONNECTION_LIFE_MS = 2 * 3_600_000;

export async function admit(
  table: Table,
  adminKey: string,
  header: (name: string) => string | undefined,
): Promise<Caller> {
  const caller = await authenticate(table, adminKey, header);
  authorize(caller, "full");
  return caller;
}

/** What a client may be told of an error. */
export function asRefusal(log: Log, error: unknown): StepwellError {
  if (error instanceof StepwellError) return error;
  log("error", "A live connection failed.", { error: (error as Error)?.stack ?? messageOf(error) });
  const message = "The connection failed on the server, whose log has the cause. Connect again with the last handle.";
  return new StepwellError("unavailable", "INTERNAL_ERROR", message);
}

import pMap from "p-map";
import * as z from "zod";
import type { Key, Table } from "../host/ports.ts";
import { read } from "../store/documents.ts";
import type { LedgerRow } from "./ledger.ts";
import { exportList, meterIdentifier } from "./ledger.ts";

/** A read counts this many rows of each kind, and shows the first few that are set aside. */
const MAX_COUNTED = 1000;
const MAX_SHOWN = 50;

export const unexportedView = z.object({
  steps: z.int().describe("Yet to be sent to Stripe"),
  problem: z.string().optional().describe("Why the oldest of them waits"),
  setAsideSteps: z.int().describe("Never to be sent"),
  setAside: z.array(
    z.object({ identifier: z.string(), runId: z.string(), at: z.string(), steps: z.int(), reason: z.string() }),
  ),
  more: z.boolean().optional().describe("There are more rows than were counted"),
});

export async function unexportedOf(table: Table, tenant: string): Promise<z.infer<typeof unexportedView>> {
  let more: true | undefined;
  async function rowsOf(setAside: boolean): Promise<(LedgerRow & { key: Key })[]> {
    const listed = await table.list({ pk: exportList(tenant, setAside), reverse: setAside, limit: MAX_COUNTED + 1 });
    if (listed.length > MAX_COUNTED) more = true;
    const load = async ({ key }: { key: Key }) => ({
      ...((await read<LedgerRow>(table, key)).value as LedgerRow),
      key,
    });
    const rows = await pMap(listed.slice(0, MAX_COUNTED), load, { concurrency: 32 });
    return rows.filter((row) => row.used && !row.exported && Boolean(row.setAside) === setAside);
  }
  const stepsOf = (rows: LedgerRow[]): number => rows.reduce((sum, { used }) => sum + used.steps, 0);

  const [waiting, aside] = await Promise.all([rowsOf(false), rowsOf(true)]);
  const setAside = aside.slice(0, MAX_SHOWN).map(({ key, runId, at, used, problem = "" }) => ({
    identifier: meterIdentifier(key),
    runId,
    at: new Date(at).toISOString(),
    steps: used.steps,
    reason: problem,
  }));
  const problem = waiting.find((row) => row.problem)?.problem;
  return { steps: stepsOf(waiting), problem, setAsideSteps: stepsOf(aside), setAside, more };
}

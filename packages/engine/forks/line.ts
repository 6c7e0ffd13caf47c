import type { Run } from "../../core/record/run.ts";
import type { Engine } from "../host/engine.ts";
import { send } from "../runs/apply.ts";
import { loadRun } from "../runs/records.ts";

/** The run that now stands for this one, through any take-overs. It has `forkedTo` only if that fork was deleted. */
export async function lastOfLine({ table }: Pick<Engine, "table">, run: Run): Promise<Run> {
  const fork = run.forkedTo && (await loadRun(table, { tenant: run.tenant, runId: run.forkedTo }));
  return fork && !fork.deleted ? lastOfLine({ table }, fork) : run;
}

/** Whoever submitted a run knows only its id, so a cancel follows the work as a signal does. */
export async function cancelTakeOver(engine: Engine, { tenant, forkedTo }: Run): Promise<void> {
  const fork = forkedTo && (await send(engine, { tenant, runId: forkedTo }, { type: "cancel" }));
  if (fork) await cancelTakeOver(engine, fork);
}

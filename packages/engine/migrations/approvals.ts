import type { Fate } from "../../core/record/approvals.ts";
import { approvalId, fateFrom } from "../../core/record/approvals.ts";
import type { Run } from "../../core/record/run.ts";
import { START } from "../../core/values/cursor.ts";
import type { Engine } from "../host/engine.ts";
import { eventsAfter } from "../store/events.ts";
/** Format 1 kept what became of an approval in the log alone. */
export async function fateInLog(engine: Engine, run: Run, wait: number): Promise<Fate | undefined> {
  if (wait > (run.fatesAfter ?? 0)) return undefined;
  let fate: Fate | undefined;
  for await (const { type, data } of eventsAfter(engine, run, START)) {
    if (data?.approvalId !== approvalId([wait])) continue;
    if (type === "approval.resolved") return fateFrom(data);
    fate = "undecided";
  }
  return fate;
}

import { fold, type Latest } from "../../core/functions/journal.ts";
import type { Run, Stop } from "../../core/record/run.ts";
import { pathOfKey } from "../../core/schema/function-steps.ts";
import type { Json } from "../../core/values/json.ts";
import { entriesFrom } from "../../core/values/pages.ts";
import type { Slot } from "../../core/values/slots.ts";
import type { Engine } from "../host/engine.ts";
import { LogReader } from "../store/log.ts";

/** A step's last entry, with its result loaded if it has settled. */
export type Known = Latest & { value?: Json; failure?: Stop };

/** One invocation's copy of a function's journal. */
export class Told {
  readonly steps = new Map<string, Known>();
  /** How much of the journal that is. */
  count = 0;

  /** Reads what the record has gained, and gives the paths of the steps that it is about. */
  async catchUp(engine: Engine, run: Run): Promise<string[]> {
    const journal = run.function?.journal;
    if (!journal || journal.count <= this.count) return [];
    const entries = await new LogReader(engine, run).read((values) => entriesFrom(values, journal, this.count));
    fold(this.steps, entries, this.count);
    const paths = [...new Set(entries.flatMap((entry) => ("step" in entry ? pathOfKey(entry.step) : [])))];
    const settled = paths.flatMap((path) => this.steps.get(path) ?? []).filter(({ output, stop }) => output ?? stop);
    const slots = settled.map(({ output, stop }) => (stop ?? output) as Slot);
    const results = await new LogReader(engine, run).read((values) => values.getAll(slots));
    for (const [at, known] of settled.entries()) {
      if (known.stop) known.failure = results[at] as Stop;
      else known.value = results[at];
    }
    this.count = journal.count;
    return paths;
  }
}

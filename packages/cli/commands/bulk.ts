import type { BulkAction, BulkView } from "../../engine/bulk/store.ts";
import type { ApiEngine } from "../../sdk/engines/api-engine.ts";
import type { BulkProgress } from "../../sdk/engines/repair.ts";
import { confirm } from "../confirm.ts";
import { EXIT, type TargetFlags } from "../flags.ts";
import { Screen } from "../screen.ts";
import { sameTarget, withEngine } from "../target.ts";
import { type Io, note, plural, printJson, printTable } from "../terminal.ts";
import { checkDetach } from "../watch.ts";
import { type FilterFlags, queryOf } from "./runs.ts";

interface BulkFlags extends FilterFlags {
  dryRun?: boolean;
  yes?: boolean;
  detach?: boolean;
}

const progressOf = ({ bulkId, action, status, stopped, matched, done, failed }: BulkView): string =>
  `${bulkId} ${action} ${stopped ? "stopped" : status}: ${done} of ${matched} done, ${failed} failed`;

function print(io: Io, flags: TargetFlags, progress: BulkProgress): void {
  if (flags.format === "json") printJson(io, progress);
  else {
    io.stdout.write(`${progressOf(progress)}\n`);
    const rows = progress.failures.map(({ runId, error }) => [runId, error.code, error.message]);
    if (rows.length) printTable(io, [["RUN", "ERROR", "WHY"], ...rows]);
  }
}

/** Ctrl-C stops the action, and the runs that it has set going go on. */
async function follow(io: Io, engine: ApiEngine, bulkId: string): Promise<BulkProgress> {
  const [screen, interrupted] = [new Screen(io), io.interrupted()];
  try {
    return await engine.bulk.wait(bulkId, {
      async onProgress(progress) {
        screen.status(progressOf(progress));
        if (interrupted.aborted && !progress.stopped) await engine.bulk.stop(bulkId);
      },
    });
  } finally {
    screen.close();
  }
}

export const start =
  (action: BulkAction) =>
  (io: Io, flags: BulkFlags): Promise<number> => {
    checkDetach(flags);
    const filter = queryOf(flags);
    return withEngine(io, { ...flags, drains: true }, async (engine) => {
      const matched = await engine.bulk.count(action, filter);
      const found = `${plural(matched, "run")} to ${action}.`;
      if (flags.dryRun || !matched) {
        if (flags.format === "json") printJson(io, { matched });
        else io.stdout.write(`${found}\n`);
        return EXIT.completed;
      }
      note(io, found);
      await confirm(io, flags, "Go ahead?");
      const started = await engine.bulk.start(action, filter);
      if (flags.detach) {
        if (flags.format === "json") printJson(io, started);
        else io.stdout.write(`${started.bulkId}\n`);
        return EXIT.completed;
      }
      note(io, `${started.bulkId} started`, "dim");
      const progress = await follow(io, engine, started.bulkId);
      print(io, flags, progress);
      if (progress.done && (action === "fork" || action === "resume")) {
        note(io, "To see whether any has failed again:");
        note(
          io,
          `  stepwell runs --status failed${action === "fork" ? ` --from ${progress.createdAt}` : ""}${sameTarget(flags)}`,
        );
      }
      return progress.failed || progress.stopped ? EXIT.failed : EXIT.completed;
    });
  };

export const show = (io: Io, flags: TargetFlags, bulkId: string): Promise<void> =>
  withEngine(io, flags, async ({ bulk }) => print(io, flags, await bulk.get(bulkId)));

export const stop = (io: Io, flags: TargetFlags, bulkId: string): Promise<void> =>
  withEngine(io, flags, async ({ bulk }) => {
    await bulk.stop(bulkId);
    print(io, flags, await bulk.get(bulkId));
  });

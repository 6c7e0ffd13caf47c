import type { Log } from "../engine/host/ports.ts";
import { METRICS } from "./deployment.ts";

// Lambda prefixes what `console` prints, and CloudWatch then no longer reads the line as JSON.
const writeLine = (entry: object): void => void process.stdout.write(`${JSON.stringify(entry)}\n`);

export const log: Log = (level, message, fields) => writeLine({ level, message, ...fields });

/** CloudWatch makes metrics of a line in its embedded metric format, with no API call or permission. */
export function reportSweep(table: string, { overdue, lateMs }: { overdue: number; lateMs: number }): void {
  const Metrics = [
    { Name: METRICS.overdue, Unit: "Count" },
    { Name: METRICS.late, Unit: "Milliseconds" },
  ];
  writeLine({
    _aws: {
      Timestamp: Date.now(),
      CloudWatchMetrics: [{ Namespace: METRICS.namespace, Dimensions: [[METRICS.dimension]], Metrics }],
    },
    [METRICS.dimension]: table,
    [METRICS.overdue]: overdue,
    [METRICS.late]: lateMs,
  });
}

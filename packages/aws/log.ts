import type { QueueView } from "../engine/admission/queue-list.ts";
import type { Log } from "../engine/host/ports.ts";
import { DEFAULT_TENANT } from "../engine/tenants/tenants.ts";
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

/** Keys and tenants have no bound, and each metric is paid for. So a metric covers all keys of one agent or provider. */
export function reportQueues(table: string, queues: QueueView[], now: number): void {
  const totals = new Map<string, { length: number; waitedMs: number }>();
  for (const { kind, tenant, agent, provider, length, oldestAt } of queues) {
    const owner = provider ?? (tenant === DEFAULT_TENANT ? agent : undefined);
    const name = [kind, owner?.replace(/[^!-~]/g, "_")].filter(Boolean).join(" ");
    const sum = totals.get(name) ?? { length: 0, waitedMs: 0 };
    totals.set(name, { length: sum.length + length, waitedMs: Math.max(sum.waitedMs, now - Date.parse(oldestAt)) });
  }
  const Metrics = [
    { Name: METRICS.queued, Unit: "Count" },
    { Name: METRICS.waited, Unit: "Milliseconds" },
  ];
  const CloudWatchMetrics = [{ Namespace: METRICS.namespace, Dimensions: [[METRICS.dimension, "Queue"]], Metrics }];
  for (const [Queue, { length, waitedMs }] of totals) {
    const values = { [METRICS.queued]: length, [METRICS.waited]: waitedMs };
    writeLine({ _aws: { Timestamp: now, CloudWatchMetrics }, [METRICS.dimension]: table, Queue, ...values });
  }
}

import { METRICS } from "../packages/aws/deployment.ts";
import type { Watched } from "./alarms.ts";

type Line = [
  namespace: string,
  metric: string,
  dimension: string,
  value: $util.Input<string>,
  options?: { label: string },
];

export function createDashboard({ functions, machines, storage }: Watched): void {
  const { region } = aws.getRegionOutput();
  const chart = (title: string, stat: string, metrics: unknown[]): object => ({
    type: "metric",
    width: 8,
    height: 6,
    properties: { title, stat, region, period: 60, metrics },
  });
  const ofApi = (metric: string): Line => ["AWS/Lambda", metric, "FunctionName", functions.api.name];
  const ofFunctions = (metric: string): Line[] =>
    (["api", "step", "sweeper"] as const).map((label) => [
      "AWS/Lambda",
      metric,
      "FunctionName",
      functions[label].name,
      { label: `${label} ${metric}` },
    ]);
  const ofMachines = (metric: string): Line[] =>
    Object.entries(machines).map(([lane, { arn }]) => [
      "AWS/States",
      metric,
      "StateMachineArn",
      arn,
      { label: `${lane} ${metric}` },
    ]);
  const ofTable = (metric: string): Line => ["AWS/DynamoDB", metric, "TableName", storage.table.name];
  const own = (metric: string): Line => [METRICS.namespace, metric, METRICS.dimension, storage.table.name];

  // Which queues there are is known only once runs have waited in them.
  const ofQueues = (metric: string): object[][] => {
    const [{ namespace, dimension }, table] = [METRICS, storage.table.name];
    const terms = $interpolate`{${namespace},${dimension},Queue} MetricName="${metric}" ${dimension}="${table}"`;
    return [[{ id: "queues", expression: $interpolate`SEARCH('${terms}', 'Maximum', 60)` }]];
  };

  const widgets = [
    chart("Requests", "Sum", ["UrlRequestCount", "Url4xxCount", "Url5xxCount"].map(ofApi)),
    chart("Functions at once", "Maximum", ofFunctions("ConcurrentExecutions")),
    chart("Errors and throttles", "Sum", ["Errors", "Throttles"].flatMap(ofFunctions)),
    chart("Drivers", "Sum", ["ExecutionsStarted", "ExecutionsFailed", "ExecutionsTimedOut"].flatMap(ofMachines)),
    chart(
      "The table",
      "Sum",
      ["ConsumedWriteCapacityUnits", "WriteThrottleEvents", "ReadThrottleEvents", "TransactionConflict"].map(ofTable),
    ),
    chart("Overdue work", "Maximum", [METRICS.overdue, METRICS.late].map(own)),
    chart("Runs in queues", "Maximum", ofQueues(METRICS.queued)),
    chart("The longest wait in a queue", "Maximum", ofQueues(METRICS.waited)),
  ];
  new aws.cloudwatch.Dashboard("StepwellDashboard", {
    dashboardName: `${$app.name}-${$app.stage}-stepwell`,
    dashboardBody: $jsonStringify({ widgets }),
  });
}

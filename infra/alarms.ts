import { METRICS } from "../packages/aws/deployment.ts";
import type { Functions } from "./functions.ts";
import type { Machines } from "./machines.ts";
import type { Storage } from "./storage.ts";

export interface Watched {
  functions: Functions;
  machines: Machines;
  storage: Storage;
}

type Metric = Pick<aws.cloudwatch.MetricAlarmArgs, "namespace" | "metricName" | "dimensions" | "alarmDescription">;

export function createAlarms(
  { functions: { api, step }, machines, storage }: Watched,
  email: string | undefined,
): aws.sns.Topic {
  const topic = new aws.sns.Topic("StepwellAlarms");
  if (email)
    new aws.sns.TopicSubscription("StepwellAlarmEmail", { topic: topic.arn, protocol: "email", endpoint: email });

  const alarm = (name: string, args: Metric & Partial<aws.cloudwatch.MetricAlarmArgs>): aws.cloudwatch.MetricAlarm =>
    new aws.cloudwatch.MetricAlarm(`Stepwell${name}`, {
      statistic: "Sum",
      period: 300,
      evaluationPeriods: 1,
      comparisonOperator: "GreaterThanThreshold",
      threshold: 0,
      treatMissingData: "notBreaching",
      alarmActions: [topic.arn],
      ...args,
    });

  for (const [name, machine] of Object.entries({ Express: machines.express, Standard: machines.standard })) {
    alarm(`${name}Failed`, {
      alarmDescription: "The step function kept failing, and a driver gave up. Read the step function's log.",
      namespace: "AWS/States",
      metricName: "ExecutionsFailed",
      dimensions: { StateMachineArn: machine.arn },
    });
  }
  // A Standard execution may last a year.
  alarm("ExpressTimedOut", {
    alarmDescription:
      "For a quarter of an hour, Express drivers have run out of their five minutes. Their runs go on. Unless calls take minutes, look for throttled functions.",
    // One call that takes minutes is enough to outlive its driver.
    evaluationPeriods: 3,
    namespace: "AWS/States",
    metricName: "ExecutionsTimedOut",
    dimensions: { StateMachineArn: machines.express.arn },
  });
  alarm("ApiAnswered5xx", {
    alarmDescription: "The API answered with a 5xx. Read its log.",
    namespace: "AWS/Lambda",
    metricName: "Url5xxCount",
    dimensions: { FunctionName: api.name },
  });
  for (const [name, { name: FunctionName }] of Object.entries({ Api: api, Step: step })) {
    alarm(`${name}Throttled`, {
      alarmDescription: "Lambda had no instance to spare. Raise the account's concurrency quota, or stepConcurrency.",
      namespace: "AWS/Lambda",
      metricName: "Throttles",
      dimensions: { FunctionName },
      // A step waits its turn, and a request is refused.
      evaluationPeriods: name === "Step" ? 3 : 1,
    });
  }
  alarm("TableThrottled", {
    alarmDescription: "DynamoDB has throttled writes for ten minutes. Raise the table's warm throughput or its quota.",
    namespace: "AWS/DynamoDB",
    metricName: "WriteThrottleEvents",
    dimensions: { TableName: storage.table.name },
    evaluationPeriods: 2,
  });
  alarm("Overdue", {
    alarmDescription:
      "Runs are over five minutes behind, or the sweeper has stopped. Read its log and check for throttling.",
    namespace: METRICS.namespace,
    metricName: METRICS.late,
    dimensions: { [METRICS.dimension]: storage.table.name },
    statistic: "Maximum",
    threshold: 5 * 60_000,
    evaluationPeriods: 2,
    treatMissingData: "breaching",
  });
  alarm("ApiFailed", {
    alarmDescription: "The API function crashed, timed out or could not start. Read its log.",
    namespace: "AWS/Lambda",
    metricName: "Errors",
    dimensions: { FunctionName: api.name },
  });
  return topic;
}

import { machineName } from "../packages/aws/deployment.ts";
import { type Lane, machineDefinition } from "../packages/engine/host/machine.ts";
import { arnOf } from "./arn.ts";
import { deliverLogs } from "./permissions.ts";
import type { StepwellOptions } from "./public.d.ts";
import { transformed } from "./transform.ts";

export type Machines = Record<Lane, aws.sfn.StateMachine>;

/** The machines call the step function and it starts them. Fixed names are what breaks that cycle. */
export const machineArn = (lane: Lane): $util.Output<string> =>
  arnOf("states", `stateMachine:${machineName($app.name, $app.stage, lane)}`);

export function createMachines(
  step: sst.aws.Function,
  { logRetentionDays = 30, transform }: StepwellOptions,
): Machines {
  const statements = [{ actions: ["lambda:InvokeFunction"], resources: [step.arn] }, deliverLogs];
  const role = new aws.iam.Role("StepwellDriverRole", {
    assumeRolePolicy: aws.iam.assumeRolePolicyForPrincipal({ Service: "states.amazonaws.com" }),
    inlinePolicies: [{ name: "inline", policy: aws.iam.getPolicyDocumentOutput({ statements }).json }],
  });
  // Under this prefix, a group takes no room in the account's one resource policy for logs.
  const logs = new aws.cloudwatch.LogGroup("StepwellExpressLogs", {
    namePrefix: `/aws/vendedlogs/states/stepwell/${$app.name}/${$app.stage}/`,
    retentionInDays: logRetentionDays,
  });
  const definition = step.arn.apply((arn) => JSON.stringify(machineDefinition(arn)));
  const machine = (name: string, lane: Lane, more?: Partial<aws.sfn.StateMachineArgs>): aws.sfn.StateMachine =>
    new aws.sfn.StateMachine(
      ...transformed<aws.sfn.StateMachineArgs>(transform?.[lane], name, {
        name: machineName($app.name, $app.stage, lane),
        type: lane.toUpperCase(),
        roleArn: role.arn,
        definition,
        ...more,
      }),
    );
  // An Express execution has no history. Its input is only ids.
  const loggingConfiguration = {
    level: "ERROR",
    includeExecutionData: true,
    logDestination: $interpolate`${logs.arn}:*`,
  };
  return {
    express: machine("StepwellExpress", "express", { loggingConfiguration }),
    standard: machine("StepwellStandard", "standard"),
  };
}

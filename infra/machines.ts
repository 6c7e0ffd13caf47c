import { type Lane, machineDefinition } from "../packages/engine/host/machine.ts";
import { arnOf } from "./arn.ts";

export type Machines = Record<Lane, aws.sfn.StateMachine>;

const machineName = (lane: Lane): string => `${$app.name}-${$app.stage}-stepwell-${lane}`;

/** The machines call the step function and it starts them. Fixed names are what breaks that cycle. */
export const machineArn = (lane: Lane): $util.Output<string> => arnOf("states", `stateMachine:${machineName(lane)}`);

export function createMachines(step: sst.aws.Function): Machines {
  const role = new aws.iam.Role("StepwellDriverRole", {
    assumeRolePolicy: aws.iam.assumeRolePolicyForPrincipal({ Service: "states.amazonaws.com" }),
    inlinePolicies: [
      {
        name: "inline",
        policy: aws.iam.getPolicyDocumentOutput({
          statements: [{ actions: ["lambda:InvokeFunction"], resources: [step.arn] }],
        }).json,
      },
    ],
  });
  const definition = step.arn.apply((arn) => JSON.stringify(machineDefinition(arn)));
  const machine = (name: string, lane: Lane): aws.sfn.StateMachine =>
    new aws.sfn.StateMachine(name, {
      name: machineName(lane),
      type: lane.toUpperCase(),
      roleArn: role.arn,
      definition,
    });
  return { express: machine("StepwellExpress", "express"), standard: machine("StepwellStandard", "standard") };
}

import { type Bundles, type Environment, secretsRoot } from "../packages/aws/deployment.ts";
import { FUNCTION_TIMEOUT_SECONDS } from "../packages/engine/host/machine.ts";
import type { Sockets } from "./live.ts";
import { machineArn } from "./machines.ts";
import * as may from "./permissions.ts";
import type { Permission, StepwellOptions } from "./public.js";
import type { Storage } from "./storage.ts";

type Variables = { [Name in keyof Environment]: $util.Input<string> };
type EngineArgs = Omit<sst.aws.FunctionArgs, "handler" | "permissions" | "environment"> & {
  permissions: Permission[];
  environment?: Partial<Variables>;
};

export type Functions = Record<"api" | "step" | "sweeper" | "live" | "gate", sst.aws.Function>;

// `sst dev` would proxy the functions to a laptop and widen their roles. `stepwell serve` is the way to work locally.
const COMMON = { handler: "index.handler", runtime: "nodejs24.x", architecture: "arm64", dev: false } as const;

export function createFunctions(
  bundles: Bundles,
  storage: Storage,
  sockets: Sockets,
  options: StepwellOptions,
): Functions {
  const environment: Variables = {
    STEPWELL_TABLE: storage.table.name,
    STEPWELL_BUCKET: storage.bucket.name,
    STEPWELL_EXPRESS_MACHINE: machineArn("express"),
    STEPWELL_STANDARD_MACHINE: machineArn("standard"),
    STEPWELL_SECRETS: secretsRoot($app.name, $app.stage),
    STEPWELL_SECRETS_REVISION: process.env.STEPWELL_SECRETS_REVISION ?? "0",
    STEPWELL_LIVE_URL: sockets.url,
    STEPWELL_LIVE_FUNCTION: sockets.holderName,
  };

  function withLogs(name: string, args: EngineArgs): sst.aws.Function {
    const logs = new aws.cloudwatch.LogGroup(`${name}Logs`, {
      namePrefix: `/stepwell/${$app.name}/${$app.stage}/${name}-`,
      retentionInDays: options.logRetentionDays ?? 30,
    });
    return new sst.aws.Function(name, {
      ...COMMON,
      ...args,
      environment: { ...environment, ...args.environment },
      permissions: [may.writeLogs(logs), ...args.permissions],
      logging: { logGroup: logs.name },
      // SST would attach a managed policy that writes to every log group.
      transform: { role: { managedPolicyArns: [] } },
    });
  }

  const withEngine = (name: string, args: EngineArgs): sst.aws.Function =>
    withLogs(name, { ...args, permissions: [...may.runEngine(storage), ...args.permissions] });

  const code = bundles.code && createCodeFunction(bundles.code);
  return {
    // One streaming URL serves every route: clients drop a bearer key when they are redirected to another origin.
    api: withEngine("StepwellApi", {
      bundle: bundles.api,
      timeout: "5 minutes",
      streaming: true,
      url: { cors: false },
      permissions: [may.readAdminKey()],
    }),
    step: withEngine("StepwellStep", {
      bundle: bundles.step,
      timeout: `${FUNCTION_TIMEOUT_SECONDS} seconds`,
      memory: `${options.memoryMb ?? 1024} MB`,
      concurrency: { reserved: options.stepConcurrency },
      environment: code && { STEPWELL_CODE_FUNCTION: code.name },
      permissions: [
        ...(code ? [may.invoke(code)] : []),
        ...may.callModels(bundles.bedrock),
        ...(options.permissions ?? []),
      ],
    }),
    sweeper: withEngine("StepwellSweeper", {
      bundle: bundles.sweeper,
      timeout: "5 minutes",
      // The next minute's sweep is the retry.
      retries: 0,
      permissions: [may.findDue(storage)],
    }),
    live: withEngine("StepwellLive", {
      name: sockets.holderName,
      bundle: bundles.live,
      timeout: `${FUNCTION_TIMEOUT_SECONDS} seconds`,
      memory: `${options.memoryMb ?? 1024} MB`,
      // A client whose holder has died connects again.
      retries: 0,
      // Tools run in the step function, but the hooks around a model call run here.
      permissions: [...sockets.permissions, ...(options.permissions ?? [])],
    }),
    gate: withLogs("StepwellGate", {
      bundle: bundles.liveGate,
      timeout: "29 seconds",
      permissions: [may.fileFrames(storage), may.readAdminKey(), ...sockets.permissions],
    }),
  };
}

const createCodeFunction = ({ folder, memoryMb }: NonNullable<Bundles["code"]>): sst.aws.Function =>
  new sst.aws.Function("StepwellCode", {
    ...COMMON,
    bundle: folder,
    timeout: `${FUNCTION_TIMEOUT_SECONDS} seconds`,
    // 1,769 MB buys one whole core. New accounts are limited to 3,008 MB.
    memory: `${Math.min(Math.max(memoryMb + 1024, 1769), 3008)} MB`,
    permissions: [may.nothing],
    logging: false,
    // SST would set the key that decrypts the app's linked secrets.
    transform: { function: { environment: undefined } },
  });

import { type Bundles, type Environment, secretsRoot } from "../packages/aws/deployment.ts";
import { FUNCTION_TIMEOUT_SECONDS } from "../packages/engine/host/machine.ts";
import { domainNameOf } from "./domain.ts";
import type { Sockets } from "./live.ts";
import { machineArn } from "./machines.ts";
import * as may from "./permissions.ts";
import type { FunctionName, Permission, StepwellOptions } from "./public.d.ts";
import type { Storage } from "./storage.ts";
import { transformed } from "./transform.ts";

type Variables = { [Name in keyof Environment]: $util.Input<string> };

/** `permissions` and `environment` are what the function cannot do without, so a transform only adds to them. */
type OwnArgs = Omit<sst.aws.FunctionArgs, "handler" | "permissions" | "environment"> & {
  permissions: Permission[];
  environment?: Partial<Variables>;
};

export type Functions = Record<Exclude<FunctionName, "code">, sst.aws.Function> & { code?: sst.aws.Function };

function createFunction(
  key: FunctionName,
  name: string,
  { permissions, environment, ...own }: OwnArgs,
  options: StepwellOptions,
): sst.aws.Function {
  const [, args, opts] = transformed<sst.aws.FunctionArgs>(options.transform?.[key], name, {
    ...{ handler: "index.handler", runtime: "nodejs24.x", architecture: options.architecture ?? "arm64" },
    // `sst dev` would proxy the functions to a laptop and widen their roles. `stepwell serve` is the way to work locally.
    dev: false,
    ...own,
    permissions: [],
    environment: {},
  });
  const role = (roleArgs: aws.iam.RoleArgs, roleOpts: $util.CustomResourceOptions, roleName: string): undefined => {
    // SST would let the whole account assume the role, and attach a managed policy that writes to every log group.
    const assumeRolePolicy = aws.iam.assumeRolePolicyForPrincipal({ Service: "lambda.amazonaws.com" });
    Object.assign(roleArgs, { assumeRolePolicy, managedPolicyArns: args.policies ?? [] });
    Object.assign(roleArgs, transformed(args.transform?.role, roleName, roleArgs, roleOpts)[1]);
  };
  const needed = [...permissions, ...(args.vpc ? [may.joinVpc] : [])];
  return new sst.aws.Function(
    name,
    {
      ...args,
      permissions: $util.output(args.permissions ?? []).apply((added) => [...needed, ...added]),
      environment: $util.output(args.environment ?? {}).apply((added) => ({ ...added, ...environment })),
      transform: { ...own.transform, ...args.transform, role },
    },
    opts,
  );
}

export function createFunctions(
  bundles: Bundles,
  storage: Storage,
  sockets: Sockets,
  options: StepwellOptions,
): Functions {
  const { vpc, memoryMb = 512, apiMemoryMb = 512, permissions: granted = [] } = options;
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

  function withLogs(key: FunctionName, name: string, args: OwnArgs): sst.aws.Function {
    const logs = new aws.cloudwatch.LogGroup(`${name}Logs`, {
      namePrefix: `/stepwell/${$app.name}/${$app.stage}/${name}-`,
      retentionInDays: options.logRetentionDays ?? 30,
    });
    const more = {
      environment: { ...environment, ...args.environment },
      permissions: [may.writeLogs(logs), ...args.permissions],
    };
    return createFunction(key, name, { ...args, ...more, logging: { logGroup: logs.name } }, options);
  }

  const withEngine = (key: FunctionName, name: string, args: OwnArgs): sst.aws.Function =>
    withLogs(key, name, { ...args, permissions: [...may.runEngine(storage), ...args.permissions] });

  const code = bundles.code && createFunction("code", "StepwellCode", codeArgs(bundles.code), options);
  const domain = domainNameOf(options);
  return {
    code,
    // One streaming URL serves every route: clients drop a bearer key when they are redirected to another origin.
    // It stays outside any VPC, where a function URL cannot stream.
    api: withEngine("api", "StepwellApi", {
      bundle: bundles.api,
      timeout: "5 minutes",
      memory: `${apiMemoryMb} MB`,
      streaming: true,
      url: { cors: false },
      environment: { ...(domain && { STEPWELL_DOMAIN: domain }), ...(vpc && { STEPWELL_VPC: "true" }) },
      permissions: [may.readAdminKey()],
    }),
    step: withEngine("step", "StepwellStep", {
      bundle: bundles.step,
      timeout: `${FUNCTION_TIMEOUT_SECONDS} seconds`,
      memory: `${memoryMb} MB`,
      vpc,
      concurrency: { reserved: options.stepConcurrency },
      environment: code && { STEPWELL_CODE_FUNCTION: code.name },
      permissions: [...(code ? [may.invoke(code)] : []), ...may.callModels(bundles.bedrock), ...granted],
    }),
    sweeper: withEngine("sweeper", "StepwellSweeper", {
      bundle: bundles.sweeper,
      timeout: "5 minutes",
      // The next minute's sweep is the retry.
      retries: 0,
      permissions: [may.findDue(storage)],
    }),
    live: withEngine("live", "StepwellLive", {
      name: sockets.holderName,
      bundle: bundles.live,
      timeout: `${FUNCTION_TIMEOUT_SECONDS} seconds`,
      memory: `${memoryMb} MB`,
      vpc,
      // A client whose holder has died connects again.
      retries: 0,
      // Tools run in the step function, but the hooks around a model call run here.
      permissions: [...sockets.permissions, ...granted],
    }),
    gate: withLogs("gate", "StepwellGate", {
      bundle: bundles.liveGate,
      timeout: "29 seconds",
      permissions: [may.fileFrames(storage), may.readAdminKey(), ...sockets.permissions],
    }),
  };
}

const codeArgs = ({ folder, memoryMb }: NonNullable<Bundles["code"]>): OwnArgs => ({
  bundle: folder,
  timeout: `${FUNCTION_TIMEOUT_SECONDS} seconds`,
  // 1,769 MB buys one whole core. New accounts are limited to 3,008 MB.
  memory: `${Math.min(Math.max(memoryMb + 1024, 1769), 3008)} MB`,
  permissions: [may.nothing],
  logging: false,
  // SST would set the key that decrypts the app's linked secrets.
  transform: { function: { environment: undefined } },
});

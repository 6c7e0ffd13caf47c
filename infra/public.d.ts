// Written by hand, because SST's globals exist only after `sst install`.

export interface Permission {
  effect?: "allow" | "deny";
  actions: string[];
  resources: $util.Input<string>[];
}

/** As in SST: fields that replace the arguments' own, or a function that changes them. */
export type Transform<Args> =
  Partial<Args> | ((args: Args, opts: $util.CustomResourceOptions, name: string) => unknown);

export type FunctionName = "api" | "step" | "sweeper" | "live" | "gate" | "code";

export type Transforms = Partial<Record<FunctionName, Transform<sst.aws.FunctionArgs>>> & {
  table?: Transform<sst.aws.DynamoArgs>;
  bucket?: Transform<sst.aws.BucketArgs>;
  cdn?: Transform<sst.aws.CdnArgs>;
  express?: Transform<aws.sfn.StateMachineArgs>;
  standard?: Transform<aws.sfn.StateMachineArgs>;
};

export interface StepwellOptions {
  /** The config file, from the project's root. `stepwell deploy --config` overrides it. */
  config?: string;
  /** Subscribed to the alarms. AWS mails this address to confirm. */
  alarmEmail?: string;
  /** What your tools may do in AWS, added to the roles of the step and live functions. */
  permissions?: Permission[];
  /** Of the step and live functions. 512 by default. */
  memoryMb?: number;
  /** Of the API function. 512 by default. */
  apiMemoryMb?: number;
  /** Reserves this many instances for the step function and allows no more, so that steps cannot starve the API. */
  stepConcurrency?: number;
  /** One of the periods that CloudWatch offers. 30 by default. */
  logRetentionDays?: number;
  /** For the step and live functions, where your tools run. It needs a way out, such as a NAT gateway. */
  vpc?: sst.aws.FunctionArgs["vpc"];
  /** Serves the API, the console and the sockets through CloudFront. */
  domain?: sst.aws.CdnArgs["domain"];
  /** Packages that are installed for Lambda and not bundled, such as those with native add-ons. */
  install?: string[];
  /** Files and folders that the module reads, from the project's root. */
  copyFiles?: { from: string; to?: string }[];
  /** "arm64" by default. */
  architecture?: "arm64" | "x86_64";
  /** The name of a table that was restored from a backup, to be used in place of the deployment's own. */
  restoredTable?: string;
  transform?: Transforms;
}

export type Named = { name: $util.Output<string>; arn: $util.Output<string> };

/** There is no code function unless the config enables code steps. */
export type ByFunction = Record<Exclude<FunctionName, "code">, Named> & { code?: Named };

export type StepwellOutputs = {
  /** Serves every route, and the console. */
  url: $util.Output<string>;
  /** The API function's own URL. It differs from `url` only with a domain. */
  functionUrl: $util.Output<string>;
  /** With a domain, what its DNS record points to. */
  domainTarget?: $util.Output<string>;
  table: $util.Output<string>;
  bucket: $util.Output<string>;
  /** The ARN of the topic that alarms go to. */
  alarms: $util.Output<string>;
  functions: ByFunction;
  roles: ByFunction;
};

/** Creates a whole deployment. Call it once, in `run()`, and return what it gives. */
export function stepwell(options?: StepwellOptions): Promise<StepwellOutputs>;

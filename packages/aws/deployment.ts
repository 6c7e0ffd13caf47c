export type Architecture = "arm64" | "x86_64";

/** What goes into the functions beside the bundled code. */
export interface Shipping {
  install?: string[];
  copyFiles?: { from: string; to?: string }[];
  architecture?: Architecture;
}

export type BundleOptions = Shipping & { config?: string; stage?: string };

/** Each function's folder. `code` is there when the config enables code steps. */
export interface Bundles {
  api: string;
  step: string;
  sweeper: string;
  live: string;
  liveGate: string;
  code?: { folder: string; memoryMb: number };
  /** The Bedrock models that the step function may call. */
  bedrock: { model: string; region?: string }[];
}

/** What the infrastructure tells a function. These are names and addresses, never secrets. */
export interface Environment {
  STEPWELL_TABLE: string;
  STEPWELL_BUCKET: string;
  STEPWELL_EXPRESS_MACHINE: string;
  STEPWELL_STANDARD_MACHINE: string;
  STEPWELL_SECRETS: string;
  /** Changes with any secret, which makes Lambda replace the instances that hold the old one. */
  STEPWELL_SECRETS_REVISION: string;
  /** The WebSocket API's stage, and the function that holds its conversations. */
  STEPWELL_LIVE_URL: string;
  STEPWELL_LIVE_FUNCTION: string;
  /** The deployment's domain, if it has one. */
  STEPWELL_DOMAIN?: string;
  /** Present in the API function when the step function is in a VPC, and so reaches what the API cannot. */
  STEPWELL_VPC?: string;
  /** Present in the step function when the config enables code steps. */
  STEPWELL_CODE_FUNCTION?: string;
}

export const machineName = (app: string, stage: string, lane: string): string => `${app}-${stage}-stepwell-${lane}`;

/** The WebSocket API's stage, and so its path under a domain. */
export const LIVE_STAGE = "live";

export const secretsRoot = (app: string, stage: string): string => `/stepwell/${app}/${stage}`;

/** The keys lie outside `variables`, so that a role can be given one without the other. */
export const secretPaths = (root: string): Record<"adminKey" | "masterKey" | "variables", string> => ({
  adminKey: `${root}/admin-key`,
  masterKey: `${root}/master-key`,
  variables: `${root}/env`,
});

export const METRICS = {
  namespace: "Stepwell",
  dimension: "Table",
  overdue: "OverdueRuns",
  late: "Lateness",
  queued: "QueueLength",
  waited: "OldestWaiter",
} as const;

export type Lane = "express" | "standard";

/** Any other run gets a Standard driver only by waiting over a minute. A deploy's check of that machine runs this agent. */
export const STANDARD_CHECK_AGENT = "stepwell-doctor-standard";

/** All that a driver carries from one invocation to the next: ids and counters, never a payload. */
export interface Hop {
  tenant: string;
  runId: string;
  /** The execution's name. */
  driver: string;
  lane: Lane;
  hops: number;
  /** When the execution was asked for. An Express one's five minutes run from about then. */
  since?: number;
  /** The lease on a task that the last invocation claimed for this one. */
  ticket?: string;
  /** Engines in one process can share a store and have different code, so a run that has waited goes back to its own. */
  host?: string;
}

/** A driver's work where that is no run's: to attend to items that are due, in one invocation. */
export interface Errand {
  driver: string;
  lane: "express";
  /** An embedded engine sweeps often, and starts no errand while one with the same purpose is at work. */
  purpose?: string;
  /** The items need not be due yet. */
  early?: boolean;
  /** The driver waits until then. */
  notBefore?: number;
  items: { pk: string; sk: string }[];
  /** A queue whose waiters may be able to go on. */
  queue?: string;
}

/** The step function's event. `retried` says that an invocation with this hop has failed. */
export interface Invocation<H = Hop | Errand> {
  hop: H;
  retried?: boolean;
}

export type Reply =
  { next: "again"; hop: Hop } | { next: "wait"; hop: Hop | Errand; seconds: number } | { next: "stop" };

export const FUNCTION_TIMEOUT_SECONDS = 900;

/** How `Recover` is tried again, here and in the embedded engine. */
export const RECOVERY = { IntervalSeconds: 1, MaxAttempts: 5 };

const backOff = { BackoffRate: 2, JitterStrategy: "FULL" };

/**
 * The one definition, deployed as Express and as Standard. `local/machine.ts` does the same in a loop. An execution's input is
 * `{ hop }`. `Step` retries only invocations that never began. Any other failure may have had effects, so it goes to
 * `Recover`, which tells the function so; that holds wherever `$$.State.RetryCount` is missing.
 */
export function machineDefinition(stepFunctionArn: string): Record<string, unknown> {
  const invoke = {
    Type: "Task",
    Resource: stepFunctionArn,
    TimeoutSeconds: FUNCTION_TIMEOUT_SECONDS + 30,
    Next: "Route",
  };
  const throttled = {
    ErrorEquals: ["Lambda.TooManyRequestsException"],
    IntervalSeconds: 1,
    MaxDelaySeconds: 30,
    MaxAttempts: 12,
    ...backOff,
  };
  return {
    Comment: "Calls the step function until a run has no work for this driver",
    StartAt: "Step",
    States: {
      Step: {
        ...invoke,
        Retry: [throttled],
        Catch: [{ ErrorEquals: ["States.ALL"], ResultPath: null, Next: "Recover" }],
      },
      Recover: {
        ...invoke,
        Parameters: { "hop.$": "$.hop", retried: true },
        Retry: [throttled, { ErrorEquals: ["States.ALL"], ...RECOVERY, ...backOff }],
        Catch: [{ ErrorEquals: ["States.ALL"], ResultPath: null, Next: "Lost" }],
      },
      Route: {
        Type: "Choice",
        Choices: [
          { Variable: "$.next", StringEquals: "again", Next: "Step" },
          { Variable: "$.next", StringEquals: "wait", Next: "Wait" },
        ],
        Default: "Done",
      },
      Wait: { Type: "Wait", SecondsPath: "$.seconds", Next: "Step" },
      Done: { Type: "Succeed" },
      Lost: {
        Type: "Fail",
        Error: "DriverLost",
        Cause: "The step function kept failing. The sweeper starts another driver.",
      },
    },
  };
}

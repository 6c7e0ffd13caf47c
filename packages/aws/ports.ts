import { StepwellError } from "../core/values/errors.ts";
import { systemClock } from "../engine/host/clock.ts";
import type { Ports, Sandbox } from "../engine/host/ports.ts";
import type { Bucket } from "./blobs.ts";
import type { Environment } from "./deployment.ts";
import { stepFunctionsDrivers } from "./drivers.ts";
import { log } from "./log.ts";
import { dynamoTable } from "./table.ts";

function once<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => {
    made ??= make();
    return made;
  };
}

/** Most steps touch neither S3 nor the code function, so those two clients stay out of a cold start. */
export function awsPorts(env: Environment, masterKey: string): Ports {
  const s3 = once(async () => (await import("./blobs.ts")).s3Blobs(env.STEPWELL_BUCKET));
  const blobs: Bucket = {
    put: async (key, bytes) => (await s3()).put(key, bytes),
    get: async (key) => (await s3()).get(key),
    clear: async (folder) => (await s3()).clear(folder),
    share: async (key) => (await s3()).share(key),
  };
  const sandbox = once(async (): Promise<Sandbox> => {
    if (env.STEPWELL_CODE_FUNCTION)
      return (await import("./sandbox.ts")).lambdaSandbox(env.STEPWELL_CODE_FUNCTION, blobs);
    throw new StepwellError(
      "invalid",
      "CODE_DISABLED",
      "This deployment runs no code steps. Set code.languages in the config and deploy again.",
    );
  });
  return {
    table: dynamoTable(env.STEPWELL_TABLE),
    blobs,
    drivers: stepFunctionsDrivers({ express: env.STEPWELL_EXPRESS_MACHINE, standard: env.STEPWELL_STANDARD_MACHINE }),
    sandbox: async (request, signal) => (await sandbox())(request, signal),
    // Each commit and each read is billed.
    deltaIntervalMs: 1250,
    streamPollMs: 500,
    clock: systemClock,
    log,
    masterKey,
  };
}

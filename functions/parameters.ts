import { SSMClient } from "@aws-sdk/client-ssm";
import { timeouts } from "../packages/aws/client.ts";
import type { Environment } from "../packages/aws/deployment.ts";
import { secretPaths } from "../packages/aws/deployment.ts";
import type { Stored } from "../packages/aws/secrets.ts";
import { readKey, readVariables, waitOutThrottling } from "../packages/aws/secrets.ts";
import { systemClock } from "../packages/engine/host/clock.ts";

export const environment = process.env as unknown as Environment;

const paths = secretPaths(environment.STEPWELL_SECRETS);
const ssm = waitOutThrottling(new SSMClient(timeouts(3_000)), systemClock);

export const readAdminKey = (): Promise<string> => readKey(ssm, paths.adminKey);
export const readMasterKey = (): Promise<string> => readKey(ssm, paths.masterKey);
export const readSecrets = (): Promise<Map<string, Stored>> => readVariables(ssm, paths.variables);

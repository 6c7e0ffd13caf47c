import { SSMClient } from "@aws-sdk/client-ssm";
import { timeouts } from "../packages/aws/client.ts";
import { type Environment, secretPaths } from "../packages/aws/deployment.ts";
import { awsPorts } from "../packages/aws/ports.ts";
import { readKey, readVariables } from "../packages/aws/secrets.ts";
import { createEngine, type Engine } from "../packages/engine/host/engine.ts";
import { agents, config, loadModule } from "./project.js";

export const environment = process.env as unknown as Environment;

const paths = secretPaths(environment.STEPWELL_SECRETS);
// Parameter Store allows 40 reads a second by default, which a burst of cold starts exceeds.
const ssm = new SSMClient({ ...timeouts(3_000), maxAttempts: 6 });

export const readAdminKey = (): Promise<string> => readKey(ssm, paths.adminKey);

export async function startEngine(): Promise<Engine> {
  const [masterKey, variables] = await Promise.all([
    readKey(ssm, paths.masterKey),
    readVariables(ssm, paths.variables),
  ]);
  // The user's module may read process.env as it loads, as it can on a laptop.
  for (const [name, { value }] of variables) process.env[name] ??= value;
  return createEngine(awsPorts(environment, masterKey), {
    config,
    agents,
    env: process.env,
    module: await loadModule(),
  });
}

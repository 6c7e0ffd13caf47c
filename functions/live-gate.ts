import { SSMClient } from "@aws-sdk/client-ssm";
import { timeouts } from "../packages/aws/client.ts";
import { type Environment, secretPaths } from "../packages/aws/deployment.ts";
import { apiGateway, gateHandler } from "../packages/aws/live.ts";
import { readKey } from "../packages/aws/secrets.ts";
import { dynamoTable } from "../packages/aws/table.ts";
import { systemClock } from "../packages/engine/host/clock.ts";

// It runs for every frame, so it has no engine and none of the user's code.
const environment = process.env as unknown as Environment;
const ssm = new SSMClient({ ...timeouts(3_000), maxAttempts: 6 });

export const handler = gateHandler({
  table: dynamoTable(environment.STEPWELL_TABLE),
  clock: systemClock,
  gateway: apiGateway(environment.STEPWELL_LIVE_URL, environment.STEPWELL_LIVE_FUNCTION),
  adminKey: await readKey(ssm, secretPaths(environment.STEPWELL_SECRETS).adminKey),
});

// It runs for every frame, so it has no engine and none of the user's code.

import { apiGateway, gateHandler } from "../packages/aws/live.ts";
import { startOnce } from "../packages/aws/start.ts";
import { dynamoTable } from "../packages/aws/table.ts";
import { systemClock } from "../packages/engine/host/clock.ts";
import { environment, readAdminKey } from "./parameters.ts";

const started = await startOnce(async () =>
  gateHandler({
    table: dynamoTable(environment.STEPWELL_TABLE),
    clock: systemClock,
    gateway: apiGateway(environment.STEPWELL_LIVE_URL, environment.STEPWELL_LIVE_FUNCTION),
    adminKey: await readAdminKey(),
  }),
);

export const handler: ReturnType<typeof gateHandler> = async (event) => (await started())(event);

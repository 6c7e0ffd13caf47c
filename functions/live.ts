import type { Context } from "aws-lambda";
import { apiGateway } from "../packages/aws/live.ts";
import { startOnce } from "../packages/aws/start.ts";
import type { Shift } from "../packages/engine/live/gate.ts";
import { holdShift } from "../packages/engine/live/shift.ts";
import { startEngine } from "./cold-start.ts";
import { environment } from "./parameters.ts";

const engine = await startOnce(startEngine);
const gateway = apiGateway(environment.STEPWELL_LIVE_URL, environment.STEPWELL_LIVE_FUNCTION);

export const handler = async (shift: Shift, context: Context): Promise<void> =>
  holdShift(await engine(), gateway, shift, Date.now() + context.getRemainingTimeInMillis());

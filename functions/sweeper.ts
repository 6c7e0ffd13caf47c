import { reportSweep } from "../packages/aws/log.ts";
import { startOnce } from "../packages/aws/start.ts";
import { sweep } from "../packages/engine/driver/sweep.ts";
import { startEngine } from "./cold-start.ts";
import { environment } from "./parameters.ts";

const engine = await startOnce(startEngine);

export const handler = async (): Promise<void> => reportSweep(environment.STEPWELL_TABLE, await sweep(await engine()));

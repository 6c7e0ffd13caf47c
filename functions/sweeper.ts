import { reportSweep } from "../packages/aws/log.ts";
import { sweep } from "../packages/engine/driver/sweep.ts";
import { environment, startEngine } from "./cold-start.ts";

const engine = await startEngine();

export const handler = async (): Promise<void> => reportSweep(environment.STEPWELL_TABLE, await sweep(engine));

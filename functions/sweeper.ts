import { reportQueues, reportSweep } from "../packages/aws/log.ts";
import { startOnce } from "../packages/aws/start.ts";
import { listQueues } from "../packages/engine/admission/queue-list.ts";
import { sweep } from "../packages/engine/driver/sweep.ts";
import { startEngine } from "./cold-start.ts";
import { environment } from "./parameters.ts";

const started = await startOnce(startEngine);

const MAX_QUEUES_REPORTED = 1000;

export async function handler(): Promise<void> {
  const engine = await started();
  const swept = await sweep(engine);
  reportSweep(environment.STEPWELL_TABLE, swept);
  if (!swept.hasQueues) return;
  const { queues } = await listQueues(engine.table, { limit: MAX_QUEUES_REPORTED });
  reportQueues(environment.STEPWELL_TABLE, queues, engine.clock.now());
}

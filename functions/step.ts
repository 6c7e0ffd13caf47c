import { startOnce } from "../packages/aws/start.ts";
import { step } from "../packages/engine/driver/step.ts";
import type { Invocation, Reply } from "../packages/engine/host/machine.ts";
import { startEngine } from "./cold-start.ts";

const engine = await startOnce(startEngine);

export const handler = async (invocation: Invocation): Promise<Reply> => step(await engine(), invocation);

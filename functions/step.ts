import { step } from "../packages/engine/driver/step.ts";
import type { Invocation, Reply } from "../packages/engine/host/machine.ts";
import { startEngine } from "./cold-start.ts";

const engine = await startEngine();

export const handler = (invocation: Invocation): Promise<Reply> => step(engine, invocation);

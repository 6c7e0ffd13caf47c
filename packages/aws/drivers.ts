import { ExecutionAlreadyExists, SFNClient, type SFNClientConfig, StartExecutionCommand } from "@aws-sdk/client-sfn";
import type { Lane } from "../engine/host/machine.ts";
import type { Drivers } from "../engine/host/ports.ts";
import { timeouts } from "./client.ts";

/** Express does not check names, so a start that is sent twice gives a spare driver, which is harmless. */
export function stepFunctionsDrivers(machines: Record<Lane, string>, config: SFNClientConfig = {}): Drivers {
  const client = new SFNClient({ ...timeouts(5_000), ...config });
  return {
    maxWaitMs: 15 * 60_000,
    async start(hop) {
      const execution = { stateMachineArn: machines[hop.lane], name: hop.driver, input: JSON.stringify({ hop }) };
      try {
        await client.send(new StartExecutionCommand(execution));
      } catch (error) {
        if (!(error instanceof ExecutionAlreadyExists)) throw error;
      }
    },
  };
}

import { systemClock } from "../engine/host/clock.ts";
import { type Invocation, RECOVERY, type Reply } from "../engine/host/machine.ts";

/**
 * One execution of the state machine, as a loop. It ends early once the signal aborts, and rejects when the function
 * keeps failing. A test holds it to the same trace as the definition that AWS runs.
 */
export async function execute(
  first: Invocation["hop"],
  invoke: (invocation: Invocation) => Promise<Reply>,
  signal: AbortSignal,
  sleep = systemClock.sleep,
): Promise<void> {
  for (let [hop, failures] = [first, 0]; !signal.aborted; ) {
    let reply: Reply;
    try {
      reply = await invoke(failures ? { hop, retried: true } : { hop });
    } catch (error) {
      if (++failures > RECOVERY.MaxAttempts + 1) throw error;
      if (failures > 1) await sleep(Math.random() * RECOVERY.IntervalSeconds * 1000 * 2 ** (failures - 2), signal);
      continue;
    }
    if (reply.next === "stop") return;
    if (reply.next === "wait") await sleep(reply.seconds * 1000, signal);
    [hop, failures] = [reply.hop, 0];
  }
}

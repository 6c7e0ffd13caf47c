import { decide } from "../record/approvals.ts";
import type { Change } from "../record/change.ts";
import { acceptReport } from "../record/children.ts";
import type { Input } from "../record/inputs.ts";
import { isActive } from "../record/run.ts";
import { failed } from "../record/step.ts";
import { openApprovals } from "../record/waits.ts";
import { takeChanges } from "../turns/called-agent.ts";
import { StepwellError } from "../values/errors.ts";
import { acceptResend } from "./callbacks.ts";
import { leaseEnd, loseLeases } from "./leases.ts";
import { cancel, interrupt, obey } from "./lifecycle.ts";
import { takeCalls } from "./replay.ts";
import { handOver, markDeleted, resume } from "./requests.ts";
import { acceptBatch, settle } from "./settle.ts";
import { acceptLooks } from "./signals.ts";
import { start } from "./start.ts";
/** Applies what the input itself says. What follows from it is the same for every input. */
export function accept(change: Change, input: Input): StepwellError | undefined {
  const { run } = change;
  const holder = "token" in input ? run.tasks.find((task) => task.lease?.token === input.token) : undefined;
  switch (input.type) {
    case "start":
      if (run.version === 0) start(change, input);
      break;
    case "claim":
      if (input.retried)
        loseLeases(change, ({ driver, token }) => driver === input.by.driver && token !== input.by.token);
      break;
    case "calls":
      takeCalls(change, input);
      break;
    case "progress":
      if (holder) acceptBatch(change, holder, input);
      break;
    case "renew":
      if (holder?.lease) holder.lease.until = leaseEnd(holder, change.now);
      break;
    case "settle":
      if (holder) settle(change, holder, input.outcome);
      break;
    case "decide": {
      const { type: _, wait: id, ...answer } = input;
      const wait = openApprovals(run).find((open) => open.id === id);
      if (!wait) return new StepwellError("conflict", "APPROVAL_CLOSED", "This approval is no longer open.");
      decide(change, wait, answer);
      break;
    }
    case "looked":
      acceptLooks(change, input.looks);
      break;
    case "cancel":
      cancel(change, input.error);
      break;
    case "fault":
      change.faulted = isActive(run.status);
      if (change.faulted) interrupt(change, { ...(run.stop ?? failed(input.error)), abrupt: true });
      break;
    case "resume":
      return run.deleted ? undefined : resume(change, input);
    case "hand over":
      return handOver(change, input);
    case "resent":
      acceptResend(change, input);
      break;
    case "report":
      if (input.uid !== run.uid) break;
      takeChanges(change, input.report);
      acceptReport(change, input.report);
      break;
    case "direct":
      obey(change, input.order);
      break;
    case "tick":
      loseLeases(change, ({ token }) => input.gone?.includes(token) ?? false);
      break;
    case "delete":
      return (input.version ?? run.version) === run.version ? markDeleted(change) : undefined;
  }
  return undefined;
}

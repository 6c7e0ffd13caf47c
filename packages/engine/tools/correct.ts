import type { OfCall } from "../../core/record/events.ts";
import type { Correction } from "../../core/record/run.ts";
import { openApprovals } from "../../core/record/waits.ts";
import { nodeAt } from "../../core/schema/program.ts";
import { invalid, type StepwellError } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import { canonical } from "../../core/values/json.ts";
import type { Slot } from "../../core/values/slots.ts";
import type { Engine } from "../host/engine.ts";
import { digest } from "../host/ids.ts";
import { askerOf } from "../runs/decide.ts";
import type { RunKey } from "../runs/records.ts";
import { LogReader } from "../store/log.ts";
import { vetCall } from "./vet.ts";

const refused = (message: string): StepwellError => invalid("REQUEST_INVALID", [{ path: ["input"], message }]);

/**
 * Holds an approver's own arguments to the tool's schema and to the policy, as a model's would be. If they fail, the
 * approval stays open.
 */
export async function vetCorrection(engine: Engine, key: RunKey, id: string, input: JsonObject): Promise<Correction> {
  const { run, wait: waitId } = await askerOf(engine, key, id);
  const hash = digest(canonical(input)).slice(0, 16);
  const wait = openApprovals(run).find((open) => open.id === waitId);
  // The decision will be refused, or found to be a repeat.
  if (!wait) return { input: {}, hash };

  const log = new LogReader(engine, run);
  const plan = await log.plan();
  const { step } = nodeAt(plan.program, wait.owner.step);
  if (step.type !== "prompt" && step.type !== "tool")
    throw refused("This approval is for a step, which has no arguments. Give a response instead");
  if (run.turn) throw refused("A session keeps each call as it was proposed. Refuse it, and say why in response");

  const request = "fields" in wait.request ? wait.request.fields.request : undefined;
  const { toolName: name } = await log.read((values) => values.get(request as Slot<OfCall>));
  const { verdict, ...vetted } = await vetCall({ engine, run, plan }, step, { id, name, input });
  if (verdict.do === "answer" || verdict.do === "stop") throw refused(verdict.error?.message ?? "");
  return { input: vetted.input, masked: vetted.masked, decisions: vetted.decisions, hash };
}

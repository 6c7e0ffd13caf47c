import type { Outcome } from "../../core/record/inputs.ts";
import type { Chore, Owner, Run, Task, Work } from "../../core/record/run.ts";
import type { Plan } from "../../core/schema/program.ts";
import type { Engine } from "../host/engine.ts";
import type { StepContext } from "../host/function-agent.ts";
import type { ModelReply, ModelRequest } from "../host/model.ts";
import type { LogReader } from "../store/log.ts";
import type { Timer } from "./timer.ts";

/** One attempt at one task. `signal` aborts when its time is up or its lease is gone. */
export interface Assignment<Kind extends (Work | Chore)["kind"] = (Work | Chore)["kind"]> {
  engine: Engine;
  run: Run;
  plan: Plan;
  log: LogReader;
  task: Task<Extract<Work | Chore, { kind: Kind }>> & (Kind extends Work["kind"] ? { owner: Owner } : unknown);
  signal: AbortSignal;
  timer: Timer;
  /** The code of a `step.run`, from the invocation that is running its function. */
  code?(context: StepContext): Promise<unknown>;
  /** Given when the worker holds a live conversation, whose connection then answers for the model. */
  held?: Pick<ModelRequest, "onDelta"> & { respond(request: ModelRequest): Promise<ModelReply> };
}

export type Performer<Kind extends (Work | Chore)["kind"]> = (assignment: Assignment<Kind>) => Promise<Outcome>;

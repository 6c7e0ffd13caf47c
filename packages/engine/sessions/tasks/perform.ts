import type { Outcome } from "../../../core/record/inputs.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { callFunctionInTurn } from "./function-task.ts";
import { callHooks } from "./hooks-task.ts";
import { callModelInTurn } from "./model-task.ts";
import { callToolInTurn } from "./tool-task.ts";

/** The step function's one way into conversations. */
export function performInTurn(assignment: Assignment): Promise<Outcome> {
  switch (assignment.task.job.kind) {
    case "model":
      return callModelInTurn(assignment as Assignment<"model">);
    case "tool":
      return callToolInTurn(assignment as Assignment<"tool">);
    case "function":
      return callFunctionInTurn(assignment as Assignment<"function">);
    default:
      return callHooks(assignment as Assignment<"hooks">);
  }
}

import type * as z from "zod";
import { StepwellError } from "../../../core/values/errors.ts";
import type { JsonObject } from "../../../core/values/json.ts";
import type { Effect, Tool, ToolContext } from "../../../engine/host/tool.ts";
import type { Context } from "../../../engine/sessions/agents/context.ts";
import { refuseOthers } from "../../engines/options.ts";
import { isZod, toJsonSchema } from "./schema.ts";

export type SessionToolContext = Context & ToolContext;

export interface FunctionToolOptions<Input> {
  /** The name of `execute` by default. */
  name?: string;
  description: string;
  parameters?: z.ZodType<Input> | JsonObject;
  execute(input: Input, context: SessionToolContext): unknown;
  requireConfirmation?: boolean | ((input: Input, context: Context) => boolean | Promise<boolean>);
  /** If `execute` returns nothing, the turn waits for the client to send the call's response. */
  isLongRunning?: boolean;
  /** "irreversible" by default: a call that a crash interrupts is not made again. */
  effect?: Effect;
  timeoutMs?: number;
}

const OPTIONS = [
  "name",
  "description",
  "parameters",
  "execute",
  "requireConfirmation",
  "isLongRunning",
  "effect",
  "timeoutMs",
];

/** An ordinary Stepwell tool, written in ADK's terms. */
export class FunctionTool<Input = JsonObject> implements Tool<Input> {
  readonly name: string;
  readonly description: string;
  readonly input: Tool<Input>["input"];
  readonly effect: Effect | undefined;
  readonly timeoutMs: number | undefined;
  readonly isLongRunning: boolean;
  readonly requiresApproval: Tool<Input>["requiresApproval"];
  readonly execute: Tool<Input>["execute"];

  constructor(options: FunctionToolOptions<Input>) {
    refuseOthers("FunctionTool", options, OPTIONS);
    const { execute, name = execute?.name, parameters = { type: "object", properties: {} } } = options;
    if (typeof execute !== "function" || !name || (!options.name && name === "execute")) {
      throw new StepwellError("invalid", "TOOL_INVALID", "Give a FunctionTool both a name and an execute function.");
    }
    this.name = name;
    this.description = options.description;
    this.input = isZod(parameters) ? (parameters as z.ZodType<Input>) : toJsonSchema(parameters);
    this.effect = options.effect;
    this.timeoutMs = options.timeoutMs;
    this.isLongRunning = options.isLongRunning ?? false;
    this.requiresApproval = options.requireConfirmation as Tool<Input>["requiresApproval"];
    this.execute = execute as Tool<Input>["execute"];
  }
}

export class LongRunningFunctionTool<Input = JsonObject> extends FunctionTool<Input> {
  constructor(options: FunctionToolOptions<Input>) {
    super({ ...options, isLongRunning: true });
  }
}

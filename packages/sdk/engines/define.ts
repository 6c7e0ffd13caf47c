import type * as z from "zod";
import type { Variable } from "../../core/schema/manifest.ts";
import type { Json, JsonObject } from "../../core/values/json.ts";
import type {
  Agent,
  AgentContext,
  FunctionAgent,
  FunctionSettings,
  Stored,
  Typed,
  WrittenManifest,
  WrittenPrompt,
  WrittenStep,
} from "../../engine/host/function-agent.ts";

type Types = {
  string: string;
  number: number;
  boolean: boolean;
  object: JsonObject;
  array: Json[];
  json: JsonObject | Json[];
};

/** What a list of declarations takes. One that was not written in place takes any variables. */
type Declared<V extends Variable> = string extends V["key"]
  ? JsonObject
  : { [One in V as One extends { requiresOverride: true } ? One["key"] : never]: Types[One["type"]] } & {
      [One in V as One extends { requiresOverride: true } ? never : One["key"]]?: Types[One["type"]];
    };

type With<V, Steps> = Omit<WrittenManifest, "variables" | "steps"> & { variables?: V[]; steps: Steps };

/** The last step's answer is the run's output, unless it may be skipped or another step is flagged. */
type EndingIn<Output> = [
  ...(WrittenStep & { includeInFinalOutput?: false })[],
  Omit<WrittenPrompt, "outputSchema" | "when"> & { outputSchema: z.ZodType<unknown, Output> },
];

/** Only adds types. The agent is checked when a host loads it, or when it is run. */
export function defineAgent<Output, Parsed = JsonObject, Given = JsonObject>(
  agent: FunctionSettings & {
    input?: z.ZodType<Parsed, Given> | JsonObject;
    run(context: AgentContext<Parsed>): Output;
  },
): FunctionAgent<Parsed> & Typed<Given, Stored<Awaited<Output>>>;
export function defineAgent<Output, const V extends Variable = never>(
  manifest: With<V, EndingIn<Output>>,
): WrittenManifest & Typed<Declared<V>, Output>;
export function defineAgent<const V extends Variable = never>(
  manifest: With<V, WrittenStep[]>,
): WrittenManifest & Typed<Declared<V>, Json>;
export function defineAgent(agent: Agent): Agent {
  return agent;
}

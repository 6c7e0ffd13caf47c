import type * as z from "zod";
import type { Policies } from "../../core/schema/governance.ts";
import type { ApprovalStep, Manifest, PromptStep, Step, WaitStep } from "../../core/schema/manifest.ts";
import type { Json, JsonObject } from "../../core/values/json.ts";
import type { Duration } from "../../core/values/time.ts";
import type { Effect, Tool, ToolContext } from "./tool.ts";

/* What users write an agent with. This file has only types. */

/** What users are likeliest to return by mistake. JSON holds none of it. */
type Unstorable = ReadonlyMap<unknown, unknown> | ReadonlySet<unknown> | { bodyUsed: boolean; json(): unknown };

/** What is left of a value once it has been stored as JSON. */
export type Stored<T> = unknown extends T
  ? T
  : T extends Json | undefined
    ? T
    : T extends { toJSON(): infer Text }
      ? Text
      : T extends ((...given: never[]) => unknown) | Unstorable
        ? never
        : T extends readonly unknown[]
          ? { [Index in keyof T]: Stored<T[Index]> }
          : T extends object
            ? { [Key in keyof T as T[Key] extends (...given: never[]) => unknown ? never : Key]: Stored<T[Key]> }
            : T extends bigint
              ? string
              : T;

export type Schema = z.ZodType | JsonObject;

/** A prompt step as code may write it, with objects where a file has names and JSON Schema. */
export type WrittenPrompt = Omit<PromptStep, "tools" | "agents" | "outputSchema"> & {
  tools?: (string | Tool)[];
  agents?: (string | { id?: string })[];
  outputSchema?: Schema;
};

type Written<S> = S extends { type: "prompt" }
  ? WrittenPrompt
  : S extends { type: "tool" }
    ? Omit<S, "tool"> & { tool: string | Tool }
    : S extends { type: "loop" }
      ? Omit<S, "steps"> & { steps: WrittenStep[] }
      : S extends { type: "sub-run" }
        ? Omit<S, "manifest"> & { manifest?: WrittenManifest }
        : S;

export type WrittenStep = Written<Step>;

export interface WrittenManifest extends Omit<Manifest, "steps"> {
  steps: WrittenStep[];
}

/** An agent with the types of what it takes and gives. `types` exists only as a type. */
export type Typed<Input, Output> = { readonly types?: { input: Input; output: Output } };

export type InputOf<Agent> =
  Agent extends Typed<infer Input, unknown> ? (unknown extends Input ? JsonObject : Input) : JsonObject;
export type OutputOf<Agent> = "types" extends keyof Agent
  ? Agent extends Typed<unknown, infer Output>
    ? Output
    : Json
  : Json;

/** An argument that may be left out if it needs no field. */
type Argument<Input, Rest extends unknown[] = []> =
  Record<never, never> extends Input ? [input?: Input, ...Partial<Rest>] : [input: Input, ...Partial<Rest>];

/** Code has `if`, variables and `try` in place of these. */
type Fields<S> = Omit<S, "id" | "type" | "when" | "outputVariable" | "includeInFinalOutput" | "policies">;

export type PromptOptions = Fields<WrittenPrompt> & { policies?: Omit<Policies, "onError"> };

export interface RunOptions {
  /** "irreversible" by default. */
  effect?: Effect;
  /** Further tries after a throw or a time-out. An irreversible step gets them only after `acted: false`. */
  retries?: number;
  timeoutMs?: number;
}

export type StepContext = Omit<ToolContext, "toolCallId">;
export type ApprovalResult = { approved: boolean; respondedAt: string; response?: Json; expired?: boolean };
export type Signal<Data = Json> = { received: true; name: string; data: Data };

/** Each call is stored when it settles, and gives the same again whenever the function is run anew. */
export interface Steps {
  run<Result>(
    id: string,
    code: (context: StepContext) => Result,
    options?: RunOptions,
  ): Promise<Stored<Awaited<Result>>>;

  prompt<Output>(id: string, options: PromptOptions & { outputSchema: z.ZodType<Output> }): Promise<Output>;
  prompt(id: string, options: PromptOptions & { outputSchema?: undefined }): Promise<string>;
  prompt(id: string, options: PromptOptions): Promise<Json>;

  tool(id: string, tool: string, input?: JsonObject): Promise<Json>;
  tool<Input, Output, Given>(
    id: string,
    tool: Tool<Input, Output, Given>,
    ...input: Argument<NoInfer<unknown extends Given ? Input : Given>>
  ): Promise<Stored<Awaited<Output>>>;

  approval(id: string, options: Fields<ApprovalStep>): Promise<ApprovalResult>;

  sleep(id: string, time: Duration | Date | { duration: Duration } | { until: string | number | Date }): Promise<void>;

  wait<Data = Json>(id: string, options: Fields<WaitStep> & { onTimeout?: "fail" }): Promise<Signal<Data>>;
  wait<Data = Json>(id: string, options: Fields<WaitStep>): Promise<Signal<Data> | { received: false }>;

  agent<A extends Agent | string>(
    id: string,
    agent: A,
    input: InputOf<A>,
    options: { detach: true },
  ): Promise<{ runId: string }>;
  agent<A extends Agent | string>(
    id: string,
    agent: A,
    ...rest: Argument<InputOf<A>, [options: { detach?: false }]>
  ): Promise<OutputOf<A>>;
}

export interface AgentContext<Input> {
  input: Input;
  step: Steps;
  runId: string;
  tenant: string;
}

export type FunctionSettings = Pick<
  Manifest,
  "name" | "description" | "metadata" | "model" | "fallbackModel" | "flow" | "connections" | "limits"
> & { id: string; policies?: Omit<Policies, "onError"> };

// biome-ignore lint/suspicious/noExplicitAny: a list of agents holds many input types
export interface FunctionAgent<Input = any> extends FunctionSettings {
  input?: Schema;
  run(context: AgentContext<Input>): unknown;
}

export type Agent = WrittenManifest | FunctionAgent;

/** A list of agents that each have an `id`, or agents by id. */
export type Agents = Agent[] | Record<string, Agent>;

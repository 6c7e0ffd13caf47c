// Never run. An `@ts-expect-error` above a line that compiles is itself an error.
import { defineAgent, defineTool, type ExecutionClient, type InputOf, type OutputOf, type RunEvent } from "stepwell";
import * as z from "zod";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** Holds a value to exactly this type, so that `any` does not pass. */
declare function is<Expected>(): <Actual>(
  value: Actual,
  ...same: Same<Actual, Expected> extends true ? [] : [never]
) => void;
declare const client: ExecutionClient;

const lookup = defineTool({
  name: "lookup",
  description: "",
  input: z.object({ order: z.string(), full: z.boolean().default(false) }),
  execute: async ({ order }) => ({ order, total: 49, at: new Date() }),
});

const greet = defineAgent({
  id: "greet",
  input: z.object({ name: z.string(), times: z.number().default(1) }),
  async run({ input }) {
    is<number>()(input.times);
    // @ts-expect-error The input has no such field.
    input.nmae;
    return { text: input.name };
  },
});
is<{ name: string; times?: number | undefined }>()({} as InputOf<typeof greet>);
is<{ text: string }>()({} as OutputOf<typeof greet>);

const Rating = z.object({ stars: z.number() });

defineAgent({
  id: "steps",
  async run({ step }) {
    is<{ at: string }>()(await step.run("a", async () => ({ at: new Date() })));
    // @ts-expect-error Nothing of a Response is stored.
    (await step.run("a", () => fetch("https://example.com"))).ok;
    is<string>()(await step.prompt("b", { prompt: "", tools: [lookup] }));
    is<{ stars: number }>()(await step.prompt("c", { prompt: "", outputSchema: Rating }));
    is<{ order: string; total: number; at: string }>()(await step.tool("d", lookup, { order: "A" }));
    is<{ text: string }>()(await step.agent("e", greet, { name: "Al" }));
    is<{ runId: string }>()(await step.agent("f", greet, { name: "Al" }, { detach: true }));
    is<number>()((await step.wait<number>("g", { signal: "paid" })).data);
    const maybe = await step.wait("h", { signal: "paid", timeout: "1d", onTimeout: "continue" });
    // @ts-expect-error It may have timed out.
    maybe.data;
    // @ts-expect-error An order is text.
    await step.tool("i", lookup, { order: 1 });
    // @ts-expect-error The tool needs arguments.
    await step.tool("j", lookup);
    // @ts-expect-error The agent has no such variable.
    await step.agent("k", greet, { nmae: "Al" });
    // @ts-expect-error There is no such effect.
    await step.run("l", () => 1, { effect: "safe" });
    // @ts-expect-error There is no such field.
    await step.prompt("m", { promt: "" });
    // @ts-expect-error There is no such step.
    await step.slep("n", "1d");
  },
});

const { result } = await client.follow(await client.submit({ agent: greet, variables: { name: "Al" } }));
is<string | undefined>()(result?.output.text);
// @ts-expect-error A name is text.
await client.submit({ agent: greet, variables: { name: 1 } });
// @ts-expect-error The agent needs a name.
await client.submit({ agent: greet });

const rate = defineAgent({
  schemaVersion: "1.0",
  id: "rate",
  steps: [
    { id: "find", type: "tool", tool: lookup, input: { order: "A" } },
    { id: "rate", type: "prompt", prompt: "", tools: [lookup], outputSchema: Rating },
  ],
});
is<number | undefined>()((await client.follow(await client.submit({ agent: rate }))).result?.output.stars);
// @ts-expect-error There is no such type of step.
defineAgent({ schemaVersion: "1.0", steps: [{ id: "a", type: "promt" }] });
// @ts-expect-error There is no such tool.
defineAgent({ schemaVersion: "1.0", steps: [{ id: "a", type: "tool", tool: lokup }] });

export function onEvent(event: RunEvent): void {
  if (event.type === "step.failed") is<string>()(event.data.error.code);
  // @ts-expect-error There is no such event.
  if (event.type === "step.complete") return;
  // @ts-expect-error Another event has that field.
  if (event.type === "run.started") event.data.error;
}

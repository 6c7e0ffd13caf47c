import { App, FunctionTool, LlmAgent, moduleOf } from "stepwell";
import * as z from "zod";

const rememberName = new FunctionTool({
  name: "remember_name",
  description: "Keeps the user's name for all of their conversations.",
  parameters: z.object({ name: z.string() }),
  effect: "idempotent",
  execute: ({ name }, { state }) => state.set("user:name", name),
});

export const app = new App({
  name: "chat",
  rootAgent: new LlmAgent({
    name: "assistant",
    model: process.env.MODEL ?? "openai/gpt-5-mini",
    instruction: "Answer briefly. The user's name, if you know it: {user:name?}",
    tools: [rememberName],
  }),
});

// A server or a deployment runs the app's code from these.
export const { tools, functions, plugins } = moduleOf(app);

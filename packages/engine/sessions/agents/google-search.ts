import * as z from "zod";
import type { Tool, ToolContext } from "../../host/tool.ts";
import type { Grounded } from "../../models/grounded.ts";
import { ToolError } from "../../tools/tool-error.ts";
import type { Context } from "./context.ts";

/** Where a tool's context has the search. A module may bring its own copy of the package, and with it of the tool. */
export const SEARCH = Symbol.for("stepwell.googleSearch");

export type Searching = { [SEARCH]: (query: string) => Promise<Grounded> };

export const misplaced = (): ToolError =>
  new ToolError(
    "GOOGLE_SEARCH works only for an agent in a session whose model is Gemini's, with the driver google. Give it to such an agent, which others can call as an AgentTool.",
    { fatal: true },
  );

/** A tool of the module like any other, so that grants, policy and hooks hold for each search. */
export const GOOGLE_SEARCH: Tool<{ query: string }> = {
  name: "google_search",
  description:
    "Searches the web with Google, and gives an answer with its sources. Use it for facts that may be recent.",
  input: z.object({ query: z.string().min(1).describe("What to find out, as a whole question") }),
  effect: "read",
  timeoutMs: 120_000,
  async execute({ query }, given) {
    const context = given as ToolContext & Context & Partial<Searching>;
    if (!context[SEARCH]) throw misplaced();
    const { answer, grounding } = await context[SEARCH](query);
    context.state.set("groundingMetadata", grounding);
    const sources = (grounding?.groundingChunks ?? []).flatMap(({ web }) =>
      web ? { title: web.title, uri: web.uri } : [],
    );
    return { answer, sources };
  },
};

import * as z from "zod";
import type { Tool, ToolContext } from "../../host/tool.ts";
import type { Grounded } from "../../models/grounded.ts";
import { ToolError } from "../../tools/tool-error.ts";
import type { Context } from "./context.ts";

/** Where a tool's context has the search. A module may bring its own copy of the package, and with it of the tool. */
export const SEARCH = Symbol.for("stepwell.googleSearch");

export type Searching = { [SEARCH]: (query: string) => Promise<Grounded> };

export const cannotSearch = (why: string): ToolError =>
  new ToolError(`GOOGLE_SEARCH cannot be used: ${why}`, { fatal: true });

/** A tool of the module like any other, so that grants, policy and hooks hold for each search. */
export const GOOGLE_SEARCH: Tool<{ query: string }> = {
  name: "google_search",
  description:
    "Searches the web with Google, and gives an answer with its sources. Use it for facts that may be recent.",
  input: z.object({ query: z.string().min(1).describe("What to find out, as a whole question") }),
  effect: "read",
  timeoutMs: 120_000,
  // Their gaps add up to just over the minute in which Gemini counts requests.
  retries: 7,
  async execute({ query }, given) {
    const context = given as ToolContext & Context & Partial<Searching>;
    if (!context[SEARCH]) throw cannotSearch("this run is no turn of a session. Run the agent with a Runner.");
    const found = await context[SEARCH](query);
    if ("failure" in found) throw new ToolError(found.failure.message, { fatal: !found.failure.retryable });
    if ("refused" in found)
      return { error: `Google gave no answer, for the reason ${found.refused}. Do not ask the same again.` };
    const { answer, grounding } = found;
    // It holds kilobytes of HTML, which every later model call would pay for if it were in the result.
    if (grounding)
      await context.saveArtifact(`grounding-${context.toolCallId}.json`, { text: JSON.stringify(grounding) });
    const sources = (grounding?.groundingChunks ?? []).flatMap(({ web }) =>
      web ? { title: web.title, uri: web.uri } : [],
    );
    return { answer, sources };
  },
};

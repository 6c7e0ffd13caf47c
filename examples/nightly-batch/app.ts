import { defineTool } from "stepwell";
import { scriptedModel } from "stepwell/testing";
import * as z from "zod";

const listReviews = defineTool({
  name: "list_reviews",
  description: "Gives the reviews of the day before a time.",
  input: z.object({ before: z.iso.datetime() }),
  effect: "read",
  retries: 3,
  execute: () => ["Great kettle.", "???", "It leaks."],
});

const fileDigest = defineTool({
  name: "file_digest",
  description: "Stores a night's digest, in place of any that the night has.",
  input: z.object({
    night: z.string(),
    ratings: z.array(z.object({ stars: z.number() })),
    unrated: z.array(z.object({ item: z.string() })),
  }),
  effect: "idempotent",
  execute: ({ night, ratings, unrated }) => ({
    night,
    stars: ratings.map(({ stars }) => stars),
    unrated: unrated.map(({ item }) => item),
  }),
});

export const tools = [listReviews, fileDigest];

/** Stands in for a model. To use a real one, change the agent's `model`. */
export const providers = {
  offline: scriptedModel(({ messages }) => {
    const review = JSON.stringify(messages);
    return review.includes("???") ? "I cannot tell." : { json: { stars: review.includes("Great") ? 5 : 2 } };
  }),
};

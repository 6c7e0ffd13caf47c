import * as z from "zod";
import { jsonObject } from "../../core/schema/fields.ts";

export const time = z.string().describe("ISO 8601");

export const maybe = z.string().optional();

export const runError = z.object({
  code: z.string(),
  message: z.string(),
  retryable: z.boolean(),
  details: jsonObject.optional(),
});

export const tokens = { inputTokens: z.int(), outputTokens: z.int(), totalTokens: z.int() };

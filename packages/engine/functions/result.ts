import { checkShape } from "../../core/schema/parse.ts";
import { messageOf } from "../../core/values/errors.ts";
import { exactJson, type Json } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";

export const RETURN_DATA = "Return plain data: objects, lists, text, numbers, booleans and null.";

/** What a function or one of its steps has given, as it will be stored. It is typed, so nothing may be dropped or retyped. */
export function storable(value: unknown): { output?: Json } | { problem: string } {
  if (value === undefined) return {};
  try {
    const text = exactJson(value, { isTyped: true });
    if (Buffer.byteLength(text) > LIMITS.valueBytes)
      return { problem: "It is larger than the limit of 32 MB for one value" };
    const output = JSON.parse(text) as Json;
    const issue = checkShape(output, { maxNodes: Number.POSITIVE_INFINITY });
    return issue ? { problem: issue.message } : { output };
  } catch (error) {
    return { problem: messageOf(error).split("\n")[0] ?? "" };
  }
}

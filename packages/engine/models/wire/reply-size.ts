import { StepwellError } from "../../../core/values/errors.ts";
import { LIMITS } from "../../../core/values/limits.ts";

export const replyTooLarge = (): StepwellError =>
  new StepwellError(
    "too_large",
    "VALUE_TOO_LARGE",
    "The model's reply is larger than the limit of 32 MB for one value. Set maxOutputTokens.",
  );

/** Room for the JSON around an answer that is just within the limit. */
export const MAX_REPLY_BYTES = LIMITS.valueBytes + 1024 * 1024;

/** Gives a function that adds up the pieces of one reply as they come, and throws once there is too much. */
export function replyCounter(): (bytes: number) => void {
  let total = 0;
  return (bytes) => {
    total += bytes;
    if (total > MAX_REPLY_BYTES) throw replyTooLarge();
  };
}

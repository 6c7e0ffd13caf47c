import type { TransactionCanceledException } from "@aws-sdk/client-dynamodb";
import { messageOf, StepwellError } from "../core/values/errors.ts";

const LOST_RACE = [
  "ConditionalCheckFailedException",
  "ConditionalCheckFailed",
  "TransactionConflictException",
  "TransactionConflict",
];
const INVALID = ["ValidationException", "ValidationError"];
const THROTTLED = [
  "ThrottlingException",
  "ThrottlingError",
  "ProvisionedThroughputExceededException",
  "ProvisionedThroughputExceeded",
  "RequestLimitExceeded",
];

type Refusal = Partial<TransactionCanceledException>;

/** A cancelled transaction gives a reason for each item; any other error has only its name. */
function isOneOf(names: string[], error: unknown): boolean {
  const { name, CancellationReasons } = error as Refusal;
  return (CancellationReasons?.map(({ Code }) => Code) ?? [name]).some((code) => code && names.includes(code));
}

/**
 * When a write lands and its reply is lost, the SDK sends it again and the copy fails its own condition.
 * So only the refusal of a first attempt shows that nothing was written.
 */
export const wroteNothing = (error: unknown): boolean =>
  isOneOf(LOST_RACE, error) && !isOneOf(INVALID, error) && (error as Refusal).$metadata?.attempts === 1;

export function storeError(error: unknown): StepwellError {
  const cause = messageOf(error);
  if (isOneOf(INVALID, error))
    return new StepwellError("invalid", "STORE_REJECTED", `DynamoDB refused the request: ${cause}`);
  if (isOneOf(LOST_RACE, error))
    return new StepwellError(
      "unavailable",
      "WRITE_UNCERTAIN",
      "A write was sent twice, and the first may have landed. Try again.",
    );
  if (isOneOf(THROTTLED, error))
    return new StepwellError(
      "unavailable",
      "STORE_THROTTLED",
      "DynamoDB is throttling the table. Try again, or raise its throughput quota.",
    );
  return new StepwellError(
    "unavailable",
    "STORE_UNAVAILABLE",
    `DynamoDB failed (${(error as Refusal).name}). Try again.`,
  );
}

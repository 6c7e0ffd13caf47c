import { type Failure, failure } from "../values/errors.ts";
import type { JsonObject } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import type { Slot } from "../values/slots.ts";
import { sizeOf } from "../values/slots.ts";
import type { Proposal, Question, Reply } from "./inputs.ts";
import type { KeptPart } from "./transcript.ts";

export type Call = Omit<Proposal, "input"> & { input: Slot; corrected?: boolean };

/** What the owner of a model task takes. */
export type ModelResult = Pick<
  Reply,
  "finishReason" | "model" | "problem" | "unconstrained" | "summarized" | "sets"
> & {
  parts: KeptPart[];
  text: Slot;
  blank: boolean;
  parsed?: Slot;
  calls: Call[];
  costMicroUsd?: number;
};

/** What the owner of any other task takes. */
export type WorkResult = {
  /** An operator has said what came of a call that was in doubt. */
  attested?: boolean;
  output?: Slot;
  error?: Failure;
  mayHaveActed?: boolean;
  sets?: JsonObject;
  ends?: boolean;
  question?: Question;
  delegates?: boolean;
};

export const tooLarge = (slot: Slot): Failure | undefined =>
  sizeOf(slot) > LIMITS.valueBytes
    ? failure(
        "VALUE_TOO_LARGE",
        "The result is larger than the limit of 32 MB for one value. Return less, or a link to it.",
      )
    : undefined;

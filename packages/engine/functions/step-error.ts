import type { Failure } from "../../core/values/errors.ts";

/** A module may bring its own copy of the package, and with it of this class. */
const BRAND = Symbol.for("stepwell.StepError");

/** What a step rejects with. It is made from what was stored, so it is the same whenever the function is run anew. */
export class StepError extends Error {
  readonly stepId: string;
  /** The `code` of what `step.run` threw, or else one of Stepwell's own. */
  readonly code: string;
  readonly details: Failure["details"];

  constructor(stepId: string, { code, message, details }: Failure) {
    super(message);
    const thrown = code === "STEP_FAILED" ? details : undefined;
    this.name = String(thrown?.name ?? "StepError");
    this.code = String(thrown?.code ?? code);
    this.stepId = stepId;
    this.details = details;
    Object.defineProperty(this, BRAND, { value: true });
  }

  static override [Symbol.hasInstance](value: unknown): value is StepError {
    return typeof value === "object" && value !== null && BRAND in value;
  }
}

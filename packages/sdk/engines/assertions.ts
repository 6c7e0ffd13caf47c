import type { ModelProvider } from "../../engine/host/model.ts";

/* An engine turns whatever a model or a tool throws into a failed call. A test's assertion must reach the test instead. */

/** As node:assert, Chai, Vitest and Jest throw them. */
export const isAssertion = (error: unknown): boolean =>
  typeof error === "object" && !!error && ((error as Error).name === "AssertionError" || "matcherResult" in error);

/** Marks a provider that is part of a test. */
export const SCRIPTED = Symbol.for("stepwell.scripted");

/** How long the test has to come for a failure, before it is thrown where no runner can miss it. */
const UNHEARD_MS = 500;

/** The first assertion that has failed inside one engine. */
export class Assertions {
  #failure: { error: unknown } | undefined;
  #unheard: ReturnType<typeof setTimeout> | undefined;

  fail(error: unknown): void {
    if (this.#failure) return;
    this.#failure = { error };
    this.#unheard = setTimeout(() => this.check(), UNHEARD_MS);
  }

  /** Throws it, from then on. */
  check(): void {
    clearTimeout(this.#unheard);
    this.#unheard = undefined;
    if (this.#failure) throw this.#failure.error;
  }

  checkIfUnheard(): void {
    if (this.#unheard) this.check();
  }

  watch<Given extends unknown[], Result>(
    code: (...given: Given) => Result,
  ): (...given: Given) => Promise<Awaited<Result>> {
    return async (...given): Promise<Awaited<Result>> => {
      try {
        return await code(...given);
      } catch (error) {
        if (isAssertion(error)) this.fail(error);
        throw error;
      }
    };
  }

  watchScripted(providers: Record<string, ModelProvider> = {}): Record<string, ModelProvider> {
    const watched = (one: ModelProvider): ModelProvider =>
      typeof one === "function" && SCRIPTED in one ? this.watch(one) : one;
    return Object.fromEntries(Object.entries(providers).map(([name, one]) => [name, watched(one)]));
  }
}

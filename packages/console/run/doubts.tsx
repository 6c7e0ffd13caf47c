import type { JSX } from "preact";
import type { CallInDoubt } from "../../engine/runs/views/shapes.ts";
import { Value } from "../parts/value.tsx";

export function DoubtCard({ call }: { call: CallInDoubt }): JSX.Element {
  const { toolName, stepId, input, inputStart, idempotencyKey } = call;
  return (
    <article class="card approval" aria-label={`Call in doubt: ${toolName ?? stepId}`}>
      <div>
        <header>
          <h3>
            <code>{toolName ?? stepId}</code> may or may not have acted
          </h3>
          <span class="muted">
            idempotency key <code>{idempotencyKey}</code>
          </span>
        </header>
        <div class="asked">
          <Value of={inputStart ? `${inputStart}…` : input} />
        </div>
      </div>
    </article>
  );
}

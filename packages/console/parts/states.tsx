import type { ComponentChildren, JSX } from "preact";
import type { StepwellError } from "../../core/values/errors.ts";
import type { Resource } from "../requests.ts";

export const Empty = ({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element => (
  <div class="empty">
    <h2>{title}</h2>
    {children}
  </div>
);

export const Problem = ({ message }: { message?: string }): JSX.Element | null =>
  message ? (
    <p class="notice failed" role="alert">
      {message}
    </p>
  ) : null;

export function ReadProblem({ error }: { error?: StepwellError }): JSX.Element {
  if (error?.code !== "SERVER_UNREACHABLE") return <Problem message={error?.message} />;
  return (
    <p class="notice waiting" role="alert">
      <strong>The connection to the server is lost.</strong> What you see may be out of date. Trying again…
    </p>
  );
}

/** The last good answer stays on the screen under the error. */
export function Loaded<T>({
  from,
  children,
}: {
  from: Resource<T>;
  children(data: T): ComponentChildren;
}): JSX.Element {
  return (
    <>
      <ReadProblem error={from.error} />
      {from.data ? children(from.data) : !from.error && <p class="loading">Loading…</p>}
    </>
  );
}

import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useTitle } from "../browser.ts";
import { Field, fieldsOf } from "../parts/dialog.tsx";
import { Problem } from "../parts/states.tsx";

type Props = { problem?: string; onSubmit(apiKey: string, remember: boolean): void };

export function SignIn({ problem, onSubmit }: Props): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useTitle("Sign in");
  useLayoutEffect(() => input.current?.focus(), []);
  return (
    <main class="sign-in">
      <form
        class="card"
        onSubmit={(event) => {
          event.preventDefault();
          const { apiKey = "", remember } = fieldsOf(event.currentTarget);
          onSubmit(apiKey, remember !== undefined);
        }}
      >
        <h1 class="brand">
          <img src="console/icon.svg" alt="" /> Stepwell
        </h1>
        <p class="muted">
          Use a tenant's key, or the admin key that <code>stepwell serve</code> shows at its first start.
        </p>
        <Field label="API key">
          <input ref={input} name="apiKey" type="password" autoComplete="current-password" required />
        </Field>
        <label class="check">
          <input name="remember" type="checkbox" /> Remember on this device
        </label>
        <Problem message={problem} />
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
    </main>
  );
}

import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { randomKey } from "../browser.ts";
import { useAction } from "../requests.ts";
import { Problem } from "./states.tsx";

export type Fields = Record<string, string | undefined>;

export const fieldsOf = (form: HTMLFormElement): Fields => Object.fromEntries(new FormData(form)) as Fields;

interface DialogProps {
  title: string;
  confirm: string;
  danger?: boolean;
  disabled?: boolean;
  /** `once` has the headers with which the same form, sent again after a lost answer, counts once. */
  onSubmit(fields: Fields, once: Record<string, string>): Promise<unknown>;
  onClose(): void;
  children: ComponentChildren;
}

/** A form in a modal dialog. When `onSubmit` fails it stays open, with the error and all that was typed. */
export function Dialog({ title, confirm, danger, disabled, onSubmit, onClose, children }: DialogProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const { busy, error, run } = useAction();
  const [keys] = useState(new Map<string, string>());
  const close = (): void => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <form
        onKeyDown={(event) => {
          if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
        }}
        onSubmit={(event) => {
          event.preventDefault();
          const fields = fieldsOf(event.currentTarget);
          const key = keys.get(JSON.stringify(fields)) ?? randomKey();
          keys.set(JSON.stringify(fields), key);
          if (!disabled) void run(() => onSubmit(fields, { "idempotency-key": key }).then(close));
        }}
      >
        <h2>{title}</h2>
        {children}
        <Problem message={error?.message} />
        <footer>
          <button type="button" onClick={close}>
            Close
          </button>
          <button type="submit" class={danger ? "danger" : "primary"} aria-disabled={busy || disabled}>
            {confirm}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

type OpenerProps = { label: string; class?: string; children(onClose: () => void): ComponentChildren };

/** A button that opens a dialog. */
export function Opener({ label, class: kind, children }: OpenerProps): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" class={kind} onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && children(() => setOpen(false))}
    </>
  );
}

export const Field = (props: { label: string; hint?: string; children: ComponentChildren }): JSX.Element => (
  // biome-ignore lint/a11y/noLabelWithoutControl: the control is the child
  <label class="field">
    <span>
      {props.label} <small>{props.hint}</small>
    </span>
    {props.children}
  </label>
);

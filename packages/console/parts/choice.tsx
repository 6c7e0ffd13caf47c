import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

interface ChoiceProps {
  label: string;
  value: string;
  options: [value: string, label: string][];
  onChange(value: string): void;
}

export const Segments = ({ label, value, options, onChange }: ChoiceProps): JSX.Element => (
  <fieldset class="segments" aria-label={label}>
    {options.map(([option, text]) => (
      <button type="button" key={option} aria-pressed={option === value} onClick={() => onChange(option)}>
        {text}
      </button>
    ))}
  </fieldset>
);

export const Select = ({ label, value, options, onChange }: ChoiceProps): JSX.Element => (
  <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
    {options.map(([option, text]) => (
      <option key={option} value={option}>
        {text}
      </option>
    ))}
  </select>
);

interface EntryProps {
  label: string;
  type?: "search" | "date" | "datetime-local";
  placeholder?: string;
  value?: string;
  onChange(value: string): void;
}

/** A field of the address. It is taken on Enter or on leaving it, and what is being typed outlasts a redraw. */
export function Entry({ label, type = "search", placeholder, value = "", onChange }: EntryProps): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    // A date's parts are typed one by one, and setting it would start that over.
    if (
      input.current &&
      input.current.value !== value &&
      (type === "search" || input.current !== document.activeElement)
    )
      input.current.value = value;
  }, [value]);
  return (
    <label class="check">
      {!placeholder && label}
      <input
        {...({ type } as { type: "search" })}
        ref={input}
        aria-label={label}
        placeholder={placeholder}
        onChange={({ currentTarget }) => onChange(currentTarget.value)}
      />
    </label>
  );
}

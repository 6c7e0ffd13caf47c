import type { JSX } from "preact";

/** The server keeps only a key's hash. This is in no address and no storage. */
export const NewKey = ({ apiKey, owner }: { apiKey: string; owner: string }): JSX.Element => (
  <div class="notice done">
    <label class="field">
      <span>
        The key of {owner} <small>It is shown only now. Copy it to a safe place.</small>
      </span>
      <input readOnly value={apiKey} onFocus={({ currentTarget }) => currentTarget.select()} />
    </label>
  </div>
);

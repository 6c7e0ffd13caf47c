import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Json } from "../../core/values/json.ts";
import { saveFile } from "../browser.ts";
import { count, plural } from "../format.ts";
import { useAction } from "../requests.ts";
import { useSession } from "../session.ts";
import { Button } from "./button.tsx";
import { Problem } from "./states.tsx";

const TEXT_LENGTH = 10_000;
const ENTRIES = 40;

/** Any value, as text and tables. However large it is, only what the user has asked to see is in the page. */
export function Value({ of: value, depth = 0 }: { of: Json | undefined; depth?: number }): JSX.Element {
  if (typeof value === "string") return value ? <Text of={value} /> : <span class="muted">empty</span>;
  if (typeof value !== "object" || value === null) return <code>{String(value ?? null)}</code>;
  const entries = Object.entries(value);
  if (!entries.length) return <span class="muted">empty</span>;
  return <Entries entries={entries} noun={Array.isArray(value) ? "item" : "field"} depth={depth} />;
}

export function Text({ of: text, length = TEXT_LENGTH }: { of: string; length?: number }): JSX.Element {
  const [limit, setLimit] = useState(length);
  return (
    <div class="text">
      {text.slice(0, limit)}
      {text.length > limit && (
        <button type="button" class="link" onClick={() => setLimit(limit * 4)}>
          … {count(text.length - limit)} more characters
        </button>
      )}
    </div>
  );
}

type EntriesProps = { entries: [string, Json | undefined][]; noun: string; depth: number };

function Entries({ entries, noun, depth }: EntriesProps): JSX.Element {
  const folded = depth > 2 || (depth > 0 && entries.length > 8);
  const [limit, setLimit] = useState(folded ? 0 : ENTRIES);
  const hidden = entries.length - limit;
  return (
    <>
      <dl class="entries">
        {entries.slice(0, limit).map(([key, inner]) => (
          <div key={key}>
            <dt>{key}</dt>
            <dd>
              <Value of={inner} depth={depth + 1} />
            </dd>
          </div>
        ))}
      </dl>
      {hidden > 0 && (
        <button type="button" class="link" onClick={() => setLimit(limit * 2 + ENTRIES)}>
          {plural(hidden, limit ? `more ${noun}` : noun)}…
        </button>
      )}
    </>
  );
}

type DownloadProps = { url: string; name: string; label: string };

/** A link cannot carry the key. Only the path of `url` is used, so the key goes to this server alone. */
export function Download({ url, name, label }: DownloadProps): JSX.Element {
  const { api } = useSession();
  const { busy, error, run } = useAction();
  const save = async (): Promise<void> => {
    const { pathname, search } = new URL(url, location.href);
    saveFile(name, await (await api.send("GET", pathname.slice(pathname.lastIndexOf("/v1/")) + search)).blob());
  };
  return (
    <>
      <Button off={busy} onPress={() => run(save)}>
        {label}
      </Button>
      <Problem message={error?.message} />
    </>
  );
}

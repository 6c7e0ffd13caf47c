import type { ComponentChildren, JSX } from "preact";
import { useRef } from "preact/hooks";
import { useShortcuts } from "../browser.ts";
import { change } from "../place.ts";
import { Button } from "./button.tsx";

/** `kind` is the class of the column's cells: "number" aligns right. "fill" and "prose" take the room that is left, and only "prose" wraps. */
export type Column<Row> = { title: string; kind?: "number" | "fill" | "prose"; cell(row: Row): ComponentChildren };

interface TableProps<Row> {
  label: string;
  rows: Row[];
  columns: Column<Row>[];
  /** Keeps a row, and the focus in it, while rows arrive above. */
  keyOf(row: Row): string;
}

export function Table<Row>({ label, rows, columns, keyOf }: TableProps<Row>): JSX.Element {
  const body = useRef<HTMLTableSectionElement>(null);
  function move(by: number): void {
    const stops = [...(body.current?.rows ?? [])].flatMap((row) => row.querySelector<HTMLElement>("a, button") ?? []);
    stops[Math.max(0, stops.indexOf(document.activeElement as HTMLElement) + by)]?.focus();
  }
  useShortcuts({ j: () => move(1), k: () => move(-1) });
  return (
    <div class="card table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} class={kind}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody ref={body}>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map(({ title, kind, cell }) => (
                <td key={title} class={kind} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** The page is `after` in the address. */
export const Pager = ({ after, next }: { after?: string; next?: string }): JSX.Element | null =>
  after || next ? (
    <nav class="pager" aria-label="Pages">
      <Button off={!after} onPress={() => change({ after: undefined })}>
        First page
      </Button>
      <Button off={!next} onPress={() => change({ after: next })}>
        Next page
      </Button>
    </nav>
  ) : null;

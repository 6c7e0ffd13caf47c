import type { JSX } from "preact";

/** `day` may be a month, as 2030-01. */
export type Point = { day: string; amount: number };

const dayFormat = new Intl.DateTimeFormat("en-US", { month: "short", day: "numeric", timeZone: "UTC" });

const monthFormat = new Intl.DateTimeFormat("en-US", { month: "short", year: "numeric", timeZone: "UTC" });

/** The least round number that is not below `amount`, and whose half is whole. */
function ceilingOf(amount: number): number {
  const unit = 10 ** Math.floor(Math.log10(Math.max(1, amount)));
  return [1, 2, 4, 6, 8, 10].map((factor) => factor * unit).find((top) => top >= Math.max(2, amount)) ?? amount;
}

type Props = { label: string; points: Point[]; format(amount: number): string };

export function Chart({ label, points, format }: Props): JSX.Element {
  const top = ceilingOf(Math.max(...points.map(({ amount }) => amount)));
  const labelEvery = Math.ceil(points.length / 8);
  return (
    <figure class="card chart" aria-label={label}>
      <div class="levels" aria-hidden="true">
        <span>{format(top)}</span>
        <span>{format(top / 2)}</span>
        <span>{format(0)}</span>
      </div>
      <ol>
        {points.map(({ day, amount }, index) => {
          const date = (day.length > 7 ? dayFormat : monthFormat).format(new Date(day));
          const fromEnd = (points.length - 1 - index) / labelEvery;
          return (
            <li key={day} aria-label={`${date}: ${format(amount)}`}>
              <i style={{ height: amount ? `max(2px, ${(amount / top) * 100}%)` : "0" }}>
                <b>
                  {date} · {format(amount)}
                </b>
              </i>
              {Number.isInteger(fromEnd) && <small class={fromEnd % 3 ? "minor" : undefined}>{date}</small>}
            </li>
          );
        })}
      </ol>
    </figure>
  );
}

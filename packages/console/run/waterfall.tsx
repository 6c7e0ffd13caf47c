import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useShortcuts } from "../browser.ts";
import { count, duration } from "../format.ts";
import { Icon } from "../parts/icon.tsx";
import { type Scale, scaleOf } from "../timeline/scale.ts";
import { endOf, type Row, type Span, stateOf, workOf } from "../timeline/span.ts";
import type { Timeline } from "../timeline/timeline.ts";

const ROW_PX = 28;
const SPARE_ROWS = 8;

interface Props {
  timeline: Timeline;
  rows: Row[];
  selected: Span;
  now: number;
  onSelect(span: Span): void;
  onToggle(span: Span): void;
}

const stretch = ({ at }: Scale, from: number, to: number): { left: string; width: string } => ({
  left: `${at(from) * 100}%`,
  width: `${(at(to) - at(from)) * 100}%`,
});

/** Only the rows in view are in the page, so a run of any length costs the same to draw. */
export function Waterfall({ timeline, rows, selected, now, onSelect, onToggle }: Props): JSX.Element {
  const { root, rests } = timeline;
  const tree = useRef<HTMLDivElement>(null);
  const [scrollTop, setScrollTop] = useState(0);
  const index = rows.findIndex(({ span }) => span === selected);
  const first = Math.max(0, Math.min(Math.floor(scrollTop / ROW_PX), rows.length) - SPARE_ROWS);
  const shown = rows.slice(first, first + Math.ceil(innerHeight / ROW_PX) + 2 * SPARE_ROWS);
  const end = endOf(root, now);
  const scale = scaleOf(root.start, end, rests);

  useLayoutEffect(() => {
    const element = tree.current;
    if (!element || index < 0) return;
    const top = index * ROW_PX;
    element.scrollTop = Math.min(top, Math.max(element.scrollTop, top + ROW_PX - element.clientHeight));
    setScrollTop(element.scrollTop);
  }, [selected]);

  const moveTo = (target: number): void => onSelect(rows[Math.max(0, Math.min(rows.length - 1, target))]?.span ?? root);
  const open = rows[index]?.open;
  const keys: Record<string, () => void> = {
    ArrowDown: () => moveTo(index + 1),
    ArrowUp: () => moveTo(index - 1),
    PageDown: () => moveTo(index + 20),
    PageUp: () => moveTo(index - 20),
    Home: () => moveTo(0),
    End: () => moveTo(rows.length),
    ArrowRight: () => (open === false ? onToggle(selected) : moveTo(index + (open ? 1 : 0))),
    ArrowLeft: () => (open ? onToggle(selected) : onSelect(selected.parent ?? root)),
  };
  const focusAnd = (by: number) => (): void => {
    tree.current?.focus();
    moveTo(index + by);
  };
  useShortcuts({ j: focusAnd(1), k: focusAnd(-1) });

  return (
    <div class="waterfall">
      <div class="span axis" aria-hidden="true">
        <span>Step</span>
        <span class="number">Tokens</span>
        <span class="number">Time</span>
        <span class="ends">
          <span>0</span>
          <span>{duration(end - root.start)}</span>
        </span>
      </div>
      <div
        ref={tree}
        role="tree"
        aria-label="Timeline"
        aria-activedescendant={selected.key}
        tabIndex={0}
        onScroll={(event) => setScrollTop(event.currentTarget.scrollTop)}
        onKeyDown={(event) => {
          const action = event.altKey || event.metaKey ? undefined : keys[event.key];
          if (action) event.preventDefault();
          action?.();
        }}
      >
        <div style={{ height: `${rows.length * ROW_PX}px`, paddingTop: `${first * ROW_PX}px` }}>
          {shown.map((row) => (
            <SpanRow key={row.span.key} {...{ row, scale, now, selected, onSelect, onToggle }} />
          ))}
        </div>
      </div>
    </div>
  );
}

type RowProps = Pick<Props, "now" | "selected" | "onSelect" | "onToggle"> & { row: Row; scale: Scale };

function SpanRow({ row: { span, depth, open }, scale, now, selected, onSelect, onToggle }: RowProps): JSX.Element {
  const state = stateOf(span);
  const end = endOf(span, now);
  const work = workOf(span);
  const retries = span.notes.filter(({ retry }) => retry).length;
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents lint/a11y/useFocusableInteractive: the tree has the focus and the keys
    <div
      id={span.key}
      class={`span kind-${span.kind} ${state}`}
      role="treeitem"
      aria-label={`${span.label}, ${span.outcome?.toLowerCase() ?? state}`}
      aria-level={depth + 1}
      aria-expanded={open}
      aria-selected={span === selected}
      onClick={() => onSelect(span)}
    >
      <span class="name" style={{ paddingLeft: `${Math.min(depth, 12) * 14}px` }}>
        <button
          type="button"
          class="twist"
          tabIndex={-1}
          aria-label={open ? "Collapse" : "Expand"}
          disabled={open === undefined}
          onClick={() => onToggle(span)}
        >
          <Icon name="chevron" />
        </button>
        <Icon name={state === "failed" ? "failed" : span.kind} />
        <span class="label">{span.label}</span>
        <small>{span.hint}</small>
        {retries > 0 && <span class="count">{retries === 1 ? "1 retry" : `${retries} retries`}</span>}
      </span>
      <span class="number">{span.usage?.totalTokens ? count(span.usage.totalTokens) : ""}</span>
      <span class="number">{work !== undefined && duration(end - work)}</span>
      <span class="track">
        {work !== span.start && <i class="bar idle" style={stretch(scale, span.start, work ?? end)} />}
        {work !== undefined && <i class="bar" style={stretch(scale, work, end)} />}
        {scale.breaks.slice(-20).map(({ from, to }) => (
          <i key={from} class="break" style={stretch(scale, from, to)} title={`At rest for ${duration(to - from)}`} />
        ))}
      </span>
    </div>
  );
}

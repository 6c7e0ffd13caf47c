import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { usePageChanges } from "../browser.ts";

/** About as long as it takes to see a change and hold back a click. */
const SETTLE_MS = 600;
const NUDGE_PX = 8;

type Seen = { left: number; top: number; text: string | null };

/** Where the element is in the page, however that is scrolled. */
function look(element: HTMLElement): Seen {
  const seen = { left: 0, top: 0, text: element.textContent };
  for (let at: HTMLElement | null = element; at; at = at.offsetParent as HTMLElement | null) {
    seen.left += at.offsetLeft;
    seen.top += at.offsetTop;
  }
  return seen;
}

interface Props {
  class?: string;
  /** It does nothing for now, and keeps the focus, which a disabled button would drop. */
  off?: boolean;
  onPress(): unknown;
  children: ComponentChildren;
}

/**
 * A button that acts at once. It takes no click that may have been meant for something else: the second half of a double
 * click, or one that comes just after the button has moved or changed its words.
 */
export function Button({ class: kind, off, onPress, children }: Props): JSX.Element {
  const button = useRef<HTMLButtonElement>(null);
  const seen = useRef<Seen | undefined>(undefined);
  const [moves, setMoves] = useState(0);
  usePageChanges(() => {
    const [before, now] = [seen.current, button.current ? look(button.current) : undefined];
    seen.current = now;
    if (!before || !now) return;
    if (before.text !== now.text || Math.hypot(before.left - now.left, before.top - now.top) > NUDGE_PX)
      setMoves((count) => count + 1);
  });
  useLayoutEffect(() => {
    const timer = moves ? setTimeout(() => setMoves(0), SETTLE_MS) : undefined;
    return () => clearTimeout(timer);
  }, [moves]);
  return (
    <button
      ref={button}
      type="button"
      class={kind}
      aria-disabled={off || moves > 0}
      onClick={({ detail: clicks }) => {
        if (!off && (clicks === 0 || (clicks === 1 && !moves))) onPress();
      }}
    >
      {children}
    </button>
  );
}

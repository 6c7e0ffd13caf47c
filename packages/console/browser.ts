import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

export function useListener<E extends Event>(target: EventTarget, type: string, listener: (event: E) => void): void {
  const latest = useRef(listener);
  latest.current = listener;
  useLayoutEffect(() => {
    const forward = (event: Event): void => latest.current(event as E);
    target.addEventListener(type, forward);
    return () => target.removeEventListener(type, forward);
  }, [target, type]);
}

const page = new EventTarget();
let observer: MutationObserver | undefined;

/** Calls the listener after any change to the page's content, before the user can act on it. */
export function usePageChanges(listener: () => void): void {
  if (!observer) {
    observer = new MutationObserver(() => page.dispatchEvent(new Event("change")));
    observer.observe(document.body, { childList: true, characterData: true, subtree: true });
  }
  useListener(page, "change", listener);
}

/** When the element that has the focus is taken away, the keyboard goes on from the page's content and not from its top. */
export function useFocusKeeper(): void {
  const focused = useRef<Element | null>(null);
  useListener(document, "focusin", () => (focused.current = document.activeElement));
  usePageChanges(() => {
    if (document.activeElement === document.body && focused.current?.isConnected === false)
      document.querySelector("main")?.focus({ preventScroll: true });
  });
}

/** For an Idempotency-Key. */
export const randomKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** A hidden tab makes no requests: each costs money on AWS, and a browser has few connections for one host. */
export function useVisible(): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useListener(document, "visibilitychange", () => setVisible(!document.hidden));
  return visible;
}

/** The time, with a render every `everyMs` while that is given. */
export function useNow(everyMs?: number): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = everyMs && setInterval(() => setTick((tick) => tick + 1), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return Date.now();
}

/** Single keys, which are ignored while the user types or a dialog is open. */
export function useShortcuts(actions: Record<string, (() => void) | undefined>): void {
  useListener(document, "keydown", (event: KeyboardEvent) => {
    const typing = (event.target as Element).matches("input, textarea, select");
    if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const action = actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Stepwell`;
  }, [title]);
}

export const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

export function saveFile(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

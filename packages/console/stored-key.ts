import { useState } from "preact/hooks";
import { useListener } from "./browser.ts";

const STORED = "stepwell.credentials";

/** A tab's own storage is out of the other tabs' reach, so they are told of a sign-out. */
const signOuts = new BroadcastChannel("stepwell.sign-out");

const keyIn = (storage: Storage): string | undefined => JSON.parse(storage.getItem(STORED) ?? "null")?.apiKey;

const storedKey = (): string | undefined => keyIn(sessionStorage) ?? keyIn(localStorage);

export interface StoredKey {
  apiKey?: string;
  /** A key lasts as long as the tab, unless it is to be remembered. */
  keep(apiKey: string, remember: boolean): void;
  /** Drops this key, which the server has refused. */
  drop(): void;
  /** Drops every key, in every tab. */
  dropAll(): void;
}

/** The key as the browser has it stored. A tab never uses any other, so the form is shown only when there is none. */
export function useStoredKey(): StoredKey {
  const [apiKey, setApiKey] = useState(storedKey);
  const read = (): void => setApiKey(storedKey());
  const remove = (isDropped: (key?: string) => boolean): void => {
    for (const storage of [sessionStorage, localStorage]) if (isDropped(keyIn(storage))) storage.removeItem(STORED);
    read();
  };
  useListener(window, "storage", read);
  useListener(window, "pageshow", read);
  useListener(signOuts, "message", () => remove(() => true));
  return {
    apiKey,
    keep(key, remember) {
      (remember ? localStorage : sessionStorage).setItem(STORED, JSON.stringify({ apiKey: key }));
      read();
    },
    drop: () => remove((key) => key === apiKey),
    dropAll() {
      remove(() => true);
      signOuts.postMessage(null);
    },
  };
}

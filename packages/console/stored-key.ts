import { useState } from "preact/hooks";
import { randomKey, useListener } from "./browser.ts";

const STORED = "stepwell.credentials";

/** A tab's own storage is out of the other tabs' reach, so they are told of a sign-out. */
const signOuts = new BroadcastChannel("stepwell.sign-out");

/** A tab that shows another site hears nothing. So a sign-out changes this cookie, which voids the keys stored before. */
const COOKIE = `stepwell-sign-out-${location.port}`;

const lastSignOut = (): string | undefined => document.cookie.match(new RegExp(`${COOKIE}=([\\d-]+)`))?.[1];

function keyIn(storage: Storage): string | undefined {
  const { apiKey, after } = JSON.parse(storage.getItem(STORED) ?? "{}");
  // A sign-out reaches the shared storage itself.
  if (storage === localStorage || after === lastSignOut()) return apiKey;
  storage.removeItem(STORED);
  return undefined;
}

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
      (remember ? localStorage : sessionStorage).setItem(STORED, JSON.stringify({ apiKey: key, after: lastSignOut() }));
      read();
    },
    drop: () => remove((key) => key === apiKey),
    dropAll() {
      // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs HTTPS
      document.cookie = `${COOKIE}=${randomKey()}; max-age=31536000; samesite=strict`;
      remove(() => true);
      signOuts.postMessage(null);
    },
  };
}

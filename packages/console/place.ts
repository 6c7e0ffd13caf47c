import { useState } from "preact/hooks";
import { useListener } from "./browser.ts";

export type Query = Record<string, string | undefined>;

/** Where the user is. It lives in the URL's fragment, so that the server has one page and every view has a link. */
export type Place = { page: string; query: Query };

export function currentPlace(): Place {
  const [, page, search] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page: page || "runs", query: Object.fromEntries(new URLSearchParams(search)) };
}

/** A link stays with the current tenant, unless it names another. */
export function linkTo(page: string, query: Query = {}): string {
  const entries = Object.entries({ tenant: currentPlace().query.tenant, ...query });
  const search = new URLSearchParams(entries.filter((entry): entry is [string, string] => !!entry[1]));
  return `#/${page}${search.size ? `?${search}` : ""}`;
}

export const runLink = (id: string): string => linkTo("run", { id });

export const go = (link: string): void => location.assign(link);

function changedLink(changes: Query): string {
  const { page, query } = currentPlace();
  return linkTo(page, { ...query, ...changes });
}

/** Changes the view, as a step that Back undoes. */
export const change = (changes: Query): void => go(changedLink(changes));

/** Changes the view at once, and leaves no step in the history. */
export function amend(changes: Query): void {
  location.replace(changedLink(changes));
  window.dispatchEvent(new Event("hashchange"));
}

export function usePlace(): Place {
  const [place, setPlace] = useState(currentPlace);
  useListener(window, "hashchange", () => setPlace(currentPlace()));
  return place;
}

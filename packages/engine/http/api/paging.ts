import * as z from "zod";
import type { Range, Table } from "../../host/ports.ts";

/** A page's `next` is a position in an index, wrapped so that it is safe in a URL as it is. */
export const wrapPosition = (position: string | undefined): string | undefined =>
  position && Buffer.from(position).toString("base64url");

export const paging = {
  after: z
    .base64url()
    .min(2)
    .max(600)
    .transform((text) => Buffer.from(text, "base64url").toString())
    .optional()
    .describe("The `next` of the page before"),
  limit: z.coerce.number().int().min(1).max(1000).default(50),
};

/** A page of a search looks at this many items, so it may be short, or empty, and still have a `next`. */
const SEARCHED = 1000;

export async function pageOf<T>(
  table: Table,
  range: Pick<Range, "pk" | "reverse">,
  { after, limit }: { after?: string; limit: number },
  matches?: (item: T) => boolean,
): Promise<{ items: T[]; next?: string }> {
  const most = matches ? SEARCHED : limit;
  const found = await table.query({ ...range, [range.reverse ? "to" : "from"]: after, limit: most + 2 });
  const fresh = found.filter(({ sk }) => sk !== after);
  const items: T[] = [];
  let seen = 0;
  for (const { data } of fresh.slice(0, most)) {
    const item = JSON.parse(data) as T;
    seen++;
    if ((matches?.(item) ?? true) && items.push(item) === limit) break;
  }
  return { items, next: fresh.length > seen ? wrapPosition(fresh[seen - 1]?.sk) : undefined };
}

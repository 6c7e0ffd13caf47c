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

export async function pageOf<T>(
  table: Table,
  range: Pick<Range, "pk" | "reverse">,
  { after, limit }: { after?: string; limit: number },
): Promise<{ items: T[]; next?: string }> {
  const found = await table.query({ ...range, [range.reverse ? "to" : "from"]: after, limit: limit + 2 });
  const fresh = found.filter(({ sk }) => sk !== after);
  return {
    items: fresh.slice(0, limit).map(({ data }) => JSON.parse(data) as T),
    next: fresh.length > limit ? wrapPosition(fresh[limit - 1]?.sk) : undefined,
  };
}

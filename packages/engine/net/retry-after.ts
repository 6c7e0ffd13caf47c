const DECIMAL = /^\d{1,12}(\.\d+)?$/;

/** How long a server asked us to stay away: `retry-after-ms`, or `retry-after` as seconds or as an HTTP date. */
export function retryAfterMs(header: (name: string) => string | null | undefined, now: number): number | undefined {
  const exact = header("retry-after-ms") ?? "";
  if (DECIMAL.test(exact)) return Math.ceil(Number(exact));
  const hint = header("retry-after") ?? "";
  if (DECIMAL.test(hint)) return Math.ceil(Number(hint) * 1000);
  // Date.parse finds a date in nearly anything, "-1" included.
  const until = hint.endsWith("GMT") ? Date.parse(hint) : Number.NaN;
  return Number.isNaN(until) ? undefined : Math.max(0, until - now);
}

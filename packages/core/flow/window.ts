import type { Rate } from "../schema/flow.ts";

/*
 * A rate holds over every stretch of its period, so what has passed is remembered for that long. It is kept in a few
 * buckets, each of which counts until its last use is a period old. A fast rate is split among windows, which are
 * separate items, so that its users seldom write the same one.
 */

export type Bucket = { from: number; to: number; requests: number; tokens: number };

/** By number. */
export type Windows = Record<number, Bucket[]>;

const BUCKETS = 20;
const MAX_WINDOWS = 16;

/** What one item bears with ease, and a guess at the size of a call. */
const REQUESTS_A_SECOND = 10;
const TOKENS_A_REQUEST = 1000;

function windowCount({ perMs, requests, tokens = 0 }: Rate): number {
  const aSecond = ((requests ?? tokens / TOKENS_A_REQUEST) * 1000) / perMs;
  return Math.max(1, Math.min(Math.floor(aSecond / REQUESTS_A_SECOND), MAX_WINDOWS, requests ?? MAX_WINDOWS));
}

/** When `amount` more will be within the limit. An amount that is over it alone passes once nothing else counts. */
function roomAt(buckets: Bucket[], of: "requests" | "tokens", amount: number, limit: number, perMs: number): number {
  let used = buckets.reduce((sum, bucket) => sum + bucket[of], 0);
  let at = 0;
  for (const bucket of buckets.toSorted((a, b) => a.to - b.to)) {
    if (used + amount <= limit) break;
    used -= bucket[of];
    at = bucket.to + perMs;
  }
  return at;
}

/** When a request can pass, and in which window. `ahead` others go first. `luck`, from 0 to 1, spreads the writers. */
export function findRoom(
  rate: Rate,
  windows: Windows,
  { tokens, ahead, luck, now }: { tokens: number; ahead: number; luck: number; now: number },
): { at: number; window: number } {
  const { perMs, requests = Number.POSITIVE_INFINITY, tokens: maxTokens = Number.POSITIVE_INFINITY } = rate;
  const count = windowCount(rate);
  const all = Object.values(windows).flat();
  const overall = Math.max(
    now,
    roomAt(all, "requests", ahead + 1, requests, perMs),
    roomAt(all, "tokens", tokens * (ahead + 1), maxTokens, perMs),
  );
  // Each window has its own share of the requests, so writers that race cannot pass the limit between them.
  const choices = Array.from({ length: count }, (_, n) => {
    const window = (n + Math.floor(luck * count)) % count;
    const share = Math.floor((requests + window) / count);
    return { window, at: Math.max(overall, roomAt(windows[window] ?? [], "requests", 1, share, perMs)) };
  });
  return choices.reduce((best, choice) => (choice.at < best.at ? choice : best));
}

export function spend(buckets: Bucket[], perMs: number, now: number, requests: number, tokens: number): Bucket[] {
  const live = buckets.filter(({ to }) => to + perMs > now);
  const last = live.at(-1);
  if (!last || now - last.from >= perMs / BUCKETS) return [...live, { from: now, to: now, requests, tokens }];
  const more = { to: Math.max(last.to, now), requests: last.requests + requests, tokens: last.tokens + tokens };
  return [...live.slice(0, -1), { ...last, ...more }];
}

/** Takes back tokens that were counted at a time, and not used. */
export function refund(buckets: Bucket[], at: number, tokens: number): Bucket[] {
  const counted = buckets.find(({ to }) => to >= at);
  return buckets.map((one) => (one === counted ? { ...one, tokens: Math.max(0, one.tokens - tokens) } : one));
}

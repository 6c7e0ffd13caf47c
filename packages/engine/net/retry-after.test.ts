import { expect, test } from "vitest";
import { retryAfterMs } from "./retry-after.ts";

const now = Date.parse("2030-01-01T00:00:00Z");

test.each([
  [{ "retry-after": "90" }, 90_000],
  [{ "retry-after": "0.5" }, 500],
  [{ "retry-after": "90", "retry-after-ms": "250" }, 250],
  [{ "retry-after": "Tue, 01 Jan 2030 00:01:00 GMT" }, 60_000],
  [{ "retry-after": "Mon, 01 Jan 2029 00:00:00 GMT" }, 0],
  [{ "retry-after": "-1" }, undefined],
  [{ "retry-after": "soon" }, undefined],
  [{}, undefined],
])("%j asks for %s ms", (headers, wait) => {
  expect(retryAfterMs((name) => new Headers(headers).get(name), now)).toBe(wait);
});

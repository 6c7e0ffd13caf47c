import { expect, test } from "vitest";
import { checkManifest } from "./check.ts";

test.each([{ last: 0 }, { insert: false }])("with the history %j, a step needs words of its own", (history) => {
  const issuesWith = (prompt?: string) =>
    checkManifest({ schemaVersion: "1.0", model: "echo/echo", steps: [{ id: "a", type: "prompt", history, prompt }] });
  expect(issuesWith()).toMatchObject([{ path: ["steps", 0, "history"] }]);
  expect(issuesWith("{{ messages.text }}")).toEqual([]);
});

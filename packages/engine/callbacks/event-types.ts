import { issue } from "../../core/check.ts";
import type { Issue } from "../../core/errors.ts";
import { matchesPattern } from "../../core/paths.ts";
import { suggest } from "../../core/schema/parse.ts";
import type { Callback } from "../../core/schema/request.ts";
import type { Config } from "../config.ts";
import { checkDestination } from "../egress.ts";

const ENDINGS = {
  run: "started resumed suspended completed failed cancelled",
  step: "started skipped completed failed",
  checkpoint: "saved",
  model: "started completed failed usage retry text.delta reasoning.delta",
  "model.tool": "requested started retry completed",
  policy: "decision",
  approval: "requested resolved",
  call: "resolved abandoned",
  loop: "iteration.started iteration.skipped iteration.completed goal.met",
  "agent.loop": "iteration stage completed",
  contract: "fallback",
  webhook: "attempt.started attempt.completed retry.scheduled",
  "code.execution": "started retry completed",
  "sub-run": "started completed failed",
  function: "started retry completed",
  session: "draft event",
  context: "reduced",
};

export const EVENT_TYPES: string[] = [
  ...Object.entries(ENDINGS).flatMap(([group, endings]) => endings.split(" ").map((ending) => `${group}.${ending}`)),
  "diagnostic",
];

/** A pattern that matches no type would be accepted, and then never be heard of again. */
export const callbackIssues = (callback: Callback | undefined, base: Issue["path"]): Issue[] =>
  (callback?.events ?? []).flatMap((pattern, at) =>
    EVENT_TYPES.some((type) => matchesPattern(pattern, type))
      ? []
      : { path: [...base, "events", at], message: `There is no event "${pattern}". ${suggest(pattern, EVENT_TYPES)}` },
  );

/** Where a name leads can change, so only what the URL itself shows is refused. */
export const destinationIssues = ({ egress }: Config, callback: Callback | undefined, base: Issue["path"]): Issue[] =>
  issue([...base, "url"], callback && checkDestination(callback.url, egress?.allow ?? [])?.message);

import { EVENT_TYPES } from "../../core/record/events.ts";
import { issue } from "../../core/schema/check.ts";
import { suggest } from "../../core/schema/parse.ts";
import type { Callback } from "../../core/schema/request.ts";
import type { Issue } from "../../core/values/errors.ts";
import { matchesPattern } from "../../core/values/paths.ts";
import type { Config } from "../host/config.ts";
import { checkDestination } from "../net/egress.ts";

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

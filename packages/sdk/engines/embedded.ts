import { invalid } from "../../core/values/errors.ts";
import type { Host } from "../../engine/host/host.ts";
import { randomId } from "../../engine/host/ids.ts";
import { createApp } from "../../engine/http/app.ts";
import type { Link } from "../../engine/live/socket/link.ts";
import { checkHost } from "../../engine/submit/check-host.ts";
import { packageProblem } from "../../local/installed.ts";
import { type LocalEngine, type LocalOptions, openLocal } from "../../local/open.ts";
import { EMBEDDED, type Fetch } from "./api.ts";

export interface Mounting {
  /** For requests that come through `fetch`. Without one, only tenants' keys and signed webhooks get in. */
  adminKey?: string;
  /** Where `fetch` is mounted, such as "/agents". */
  basePath?: string;
}

export interface Embedded extends LocalEngine {
  fetch: Fetch;
  /** For requests from outside, to which the key of `fetch` means nothing. */
  serve: Fetch;
  link(): Promise<Link>;
}

export function assertHost(host: Host): void {
  const issues = checkHost(host);
  if (issues.length) throw invalid("CONFIG_INVALID", issues);
  const missing = packageProblem(host.config);
  if (missing) throw missing;
}

/** An engine in this process, reached through its HTTP app with no socket between. */
export function openEmbedded(options: LocalOptions & Mounting): Embedded {
  assertHost(options.host);
  const local = openLocal(options);
  const app = createApp(local.engine, { adminKey: EMBEDDED.apiKey });
  const { adminKey = randomId(), basePath } = options;
  let mounted: typeof app | undefined;
  const links = new Set<Link>();
  return {
    ...local,
    fetch: async (request) => app.fetch(request),
    async serve(request) {
      if (request.bodyUsed) {
        const message =
          "The request's body was read before Stepwell got it. Mount engine.fetch ahead of what reads it.";
        local.engine.log("error", message, { path: new URL(request.url).pathname });
        return Response.json({ error: { code: "BODY_ALREADY_READ", message } }, { status: 500 });
      }
      mounted ??= createApp(local.engine, { adminKey: adminKey.trim(), basePath: basePath?.replace(/\/$/, "") });
      return mounted.fetch(request);
    },
    link: async () => (await import("../../engine/live/in-process.ts")).linkInProcess(local.engine, links),
    close() {
      for (const link of links) link.close();
      return local.close();
    },
  };
}

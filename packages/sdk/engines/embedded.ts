import { invalid } from "../../core/values/errors.ts";
import type { Host } from "../../engine/host/host.ts";
import { createApp } from "../../engine/http/app.ts";
import type { Link } from "../../engine/live/socket/link.ts";
import { checkHost } from "../../engine/submit/check-host.ts";
import { type LocalEngine, type LocalOptions, openLocal } from "../../local/open.ts";
import { EMBEDDED, type Fetch } from "./api.ts";

export interface Embedded extends LocalEngine {
  fetch: Fetch;
  link(): Promise<Link>;
}

export function assertHost(host: Host): void {
  const issues = checkHost(host);
  if (issues.length) throw invalid("CONFIG_INVALID", issues);
}

/** An engine in this process, reached through its HTTP app with no socket between. */
export function openEmbedded(options: LocalOptions): Embedded {
  assertHost(options.host);
  const local = openLocal(options);
  const app = createApp(local.engine, { adminKey: EMBEDDED.apiKey });
  const links = new Set<Link>();
  return {
    ...local,
    fetch: async (request) => app.fetch(request),
    link: async () => (await import("../../engine/live/in-process.ts")).linkInProcess(local.engine, links),
    close() {
      for (const link of links) link.close();
      return local.close();
    },
  };
}

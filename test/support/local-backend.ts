import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { serve } from "@hono/node-server";
import type { Config } from "../../packages/engine/host/config.ts";
import type { Engine } from "../../packages/engine/host/engine.ts";
import { createApp } from "../../packages/engine/http/app.ts";
import { openLocal } from "../../packages/local/open.ts";
import { loadProject } from "../../packages/local/project/load.ts";
import { ADMIN_KEY, changedProject, PROJECT, startBackend } from "./backend.ts";

/** The embedded engine on SQLite, in this process. */
export async function startLocalBackend() {
  let opened!: Engine;
  const backend = await startBackend(async (env) => {
    Object.assign(process.env, env);
    const storeDirectory = mkdtempSync(join(tmpdir(), "stepwell-"));
    const { engine, close } = openLocal({ storeDirectory, host: (await loadProject({ cwd: PROJECT })).host });
    opened = engine;
    const { fetch } = createApp(engine, { adminKey: ADMIN_KEY });
    const server = serve({ fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false }) as Server;
    await once(server, "listening");
    return {
      url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
      async stop() {
        server.close().closeAllConnections();
        await close();
        rmSync(storeDirectory, { recursive: true, force: true });
      },
    };
  });
  async function redeploy(changes: Config) {
    opened.host = (await changedProject(changes)).host;
  }
  return { ...backend, engine: opened, redeploy };
}

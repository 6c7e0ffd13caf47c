import { randomBytes } from "node:crypto";
import { once, setMaxListeners } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { setFlagsFromString } from "node:v8";
import { getRequestListener } from "@hono/node-server";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { createApp } from "../../engine/http/app.ts";
import { PlainUnlessWebSocket } from "../../engine/live/socket/request.ts";
import { jsonLog } from "../../local/log.ts";
import { openLocal } from "../../local/open.ts";
import { shortPath } from "../../local/project/text.ts";
import type { ProjectFlags } from "../flags.ts";
import { reportProblems } from "../problems.ts";
import { keepReloading } from "../reload.ts";
import { openProject, storeOf } from "../target.ts";
import { type Io, note, paint } from "../terminal.ts";

interface ServeFlags extends ProjectFlags {
  port: number;
  host: string;
}

/** How long a request that is under way at shutdown has to finish. Event streams never do, and their readers reconnect. */
const DRAIN_MS = 500;

function adminKeyOf(store: string): { adminKey: string; notice: string } {
  const given = process.env.STEPWELL_ADMIN_KEY?.trim();
  if (given && /[^!-~]/.test(given)) {
    throw new StepwellError(
      "invalid",
      "KEY_INVALID",
      "STEPWELL_ADMIN_KEY cannot be sent in a header. Use ASCII with no spaces.",
    );
  }
  if (given) return { adminKey: given, notice: "The admin key is STEPWELL_ADMIN_KEY." };
  const file = path.join(store, "admin.key");
  const kept = existsSync(file) && readFileSync(file, "utf8").trim();
  if (kept) return { adminKey: kept, notice: `The admin key is in ${shortPath(file)}.` };
  const adminKey = `sw_admin_${randomBytes(24).toString("hex")}`;
  writeFileSync(file, `${adminKey}\n`, { mode: 0o600 });
  return { adminKey, notice: `Admin key: ${adminKey}\nIt is shown only now, and kept in ${shortPath(file)}.` };
}

async function listen(server: Server, { port, host }: ServeFlags): Promise<string> {
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    const message = `Cannot listen on ${host}, port ${port} (${messageOf(error)}). Choose another with --port or --host.`;
    throw new StepwellError("invalid", "LISTEN_FAILED", message);
  });
  return `http://${host.includes(":") ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
}

export async function serve(io: Io, flags: ServeFlags): Promise<void> {
  // With memory to spare, V8 lets garbage grow to three times the live heap before it collects.
  setFlagsFromString("--heap-growing-percent=100");
  const project = await openProject(io, flags);
  const storeDirectory = storeOf(io, flags);
  // Longer than a proxy's idle time, so that the proxy is the one to close a connection.
  const server = createServer({ keepAliveTimeout: 65_000, IncomingMessage: PlainUnlessWebSocket });
  // The port comes first: a second server that cannot have it must not take on any runs.
  const url = await listen(server, flags);
  const cleanUp: (() => unknown)[] = [];
  try {
    const { engine, close } = openLocal({ storeDirectory, host: project.host, log: jsonLog });
    cleanUp.push(close);
    const { adminKey, notice } = adminKeyOf(storeDirectory);
    server.on("request", getRequestListener(createApp(engine, { adminKey }).fetch, { overrideGlobalObjects: false }));
    const signal = io.interrupted();
    // Each live connection listens for it.
    setMaxListeners(0, signal);
    server.on("upgrade", async (request, socket, head) => {
      // Node has taken its own handler off the socket, and an error with none would end the process.
      socket.on("error", () => socket.destroy());
      const { upgrade } = await import("../../engine/http/upgrade.ts");
      await upgrade(engine, { adminKey, signal }, request, socket, head);
    });
    const stopped = once(signal, "abort");

    // A server that others can reach does not run code that is still being written.
    const isLoopback = /^(127\.|::1$|::ffff:127\.)/.test((server.address() as AddressInfo).address);
    const watched = isLoopback ? { cwd: io.cwd, config: flags.config, stage: flags.stage } : undefined;
    cleanUp.push(await keepReloading(io, project, engine, watched));
    await reportProblems(io, project, engine);
    const agents = Object.keys(project.host.agents);
    note(io, `Agents: ${agents.join(", ") || "none"}. Store: ${shortPath(storeDirectory)}.`, "dim");
    io.stdout.write(`${notice}\nStepwell is listening on ${paint(io.stdout, "bold", url)}\n`);
    await stopped;
    note(io, "Stopping, once any irreversible calls have ended. Unfinished runs go on at the next start.", "dim");
  } finally {
    const cutOff = setTimeout(() => server.closeAllConnections(), DRAIN_MS);
    await once(server.close(), "close");
    clearTimeout(cutOff);
    for (const step of cleanUp.reverse()) await step();
  }
}

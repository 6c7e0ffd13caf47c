import { spawn } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { afterAll } from "vitest";

export const beside = (name: string) => fileURLToPath(new URL(name, import.meta.url));
export const installed = (path: string) => beside(`../../.cache/${path}`);

async function freePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Runs a server until the test file ends. Gives its address once `readyPath` answers with less than a 500. */
export async function startProgram(commandFor: (port: string) => string[], readyPath: string) {
  const port = String(await freePort());
  const [command, ...args] = commandFor(port);
  const child = spawn(command, args, { env: { PATH: process.env.PATH, PORT: port } });
  let output = "";
  for (const stream of [child.stdout, child.stderr])
    stream.on("data", (text) => {
      output = (output + text).slice(-4000);
    });
  afterAll(() => void child.kill());
  const url = `http://127.0.0.1:${port}`;
  while (!((await fetch(url + readyPath).catch(() => {}))?.status < 500)) {
    if (child.exitCode !== null || child.signalCode) throw new Error(`${command} has ended:\n${output}`);
    await sleep(100);
  }
  return { url, output: () => output };
}

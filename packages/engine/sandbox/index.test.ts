import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { scratchFolder } from "../../../test/support/scratch.ts";
import type { CodeRequest } from "../host/ports.ts";
import { confine } from "./confine.ts";
import { createSandbox } from "./index.ts";

const sandbox = createSandbox();
const defaults = {
  language: "javascript",
  variables: { order: { total: 40 }, name: "Zoë" },
  environment: { RATE: "2" },
  timeoutMs: 20_000,
  memoryMb: 16,
  maxOutputBytes: 2000,
} as const;
const run = (code: string, more: Partial<CodeRequest> = {}, signal = new AbortController().signal) =>
  sandbox({ ...defaults, code, ...more }, signal);

/** A file, a variable and a port of the host's, for code to try for. */
async function hostThings() {
  const folder = scratchFolder();
  const [secret, planted] = [join(folder, "secret"), join(folder, "planted")];
  writeFileSync(secret, "host file");
  vi.stubEnv("SANDBOX_TEST_SECRET", "host variable");
  const connected = vi.fn((socket) => socket.destroy());
  const server = createServer(connected).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void [server.close(), vi.unstubAllEnvs()]);
  const variables = { secret, planted, port: (server.address() as AddressInfo).port };
  return { variables, wereTouched: () => existsSync(planted) || connected.mock.calls.length > 0 };
}

it.runIf(process.platform === "linux")("gives the process the path to Node's libraries, and no other variable", () => {
  const path = `${process.env.LD_LIBRARY_PATH ?? ""}:/var/lang/lib`;
  vi.stubEnv("LD_LIBRARY_PATH", path);
  const child = confine({ ...defaults, code: "for (;;);" });
  onTestFinished(() => void [child.kill("SIGKILL"), vi.unstubAllEnvs()]);
  return expect.poll(() => readFileSync(`/proc/${child.pid}/environ`, "utf8")).toBe(`LD_LIBRARY_PATH=${path}\0`);
});

describe("JavaScript", () => {
  it.each([
    ["its last expression", "const { total } = variables.order;\ntotal * environment.RATE", 80],
    ["what it returns", "console.log('aside');\nreturn { name: await variables.name }", { name: "Zoë" }],
    ["what it prints, with no value", "console.log(variables.name, [1]); console.error('aside')", "Zoë [1]\n"],
    ["all that it prints, past a NUL too", "console.log('a\\0b')", "a\0b\n"],
  ])("gives %s", async (_, code, output) => {
    expect(await run(code)).toMatchObject({ ok: true, output });
  });

  it.each([
    ["CODE_FAILED", "const a = 1;\nmissing(a)", /ReferenceError.*missing.*line 2/],
    ["CODE_FAILED", "await new Promise(() => {})", /nothing can settle/],
    ["CODE_MEMORY_LIMIT", "for (const all = []; ; ) all.push({})", /more than 16 MB/],
    ["CODE_OUTPUT_LIMIT", "for (;;) console.log('more')", /over 2000 bytes/],
    ["CODE_OUTPUT_LIMIT", "'é'.repeat(1000)", /over 2000 bytes/],
  ])("fails with %s on %j", async (code, source, message) => {
    expect(await run(source)).toEqual({ ok: false, code, message: expect.stringMatching(message) });
  });

  it("is stopped at its time limit, even inside one regular expression", async () => {
    expect(await run("/(a+)+b/.test('a'.repeat(60))", { timeoutMs: 20 })).toMatchObject({ code: "CODE_TIMEOUT" });
  });

  it("is killed by an abort", async () => {
    await expect(run("for (;;);", { timeoutMs: 600_000 }, AbortSignal.timeout(20))).rejects.toThrow(/abort/);
  });

  it("has nothing of the host's to call", async () => {
    const code = `const outer = console.log.constructor("return this")();
      const names = ["process", "require", "fetch", "WebSocket", "std", "os"].filter((name) => name in outer);
      return [names, await import("node:fs").then(() => "loaded", () => "refused")]`;
    expect(await run(code)).toMatchObject({ output: [[], "refused"] });
  });
});

describe("Python", () => {
  const python = { language: "python", memoryMb: 64 } as const;

  it("gives a value or names the failing line, and reaches none of the host's files, variables or ports", async () => {
    const { variables, wereTouched } = await hostThings();
    const code = `
import os, socket, subprocess
from pyodide.code import run_js
from pyodide.ffi import to_js

attempts = {
    "read": lambda: open(variables["secret"]).read(),
    "write": lambda: open(variables["planted"], "w"),
    "variable": lambda: os.environ["SANDBOX_TEST_SECRET"],
    "connect": lambda: socket.create_connection(("127.0.0.1", variables["port"]), 1),
    "spawn": lambda: subprocess.run(["touch", variables["planted"]]),
    "js": lambda: __import__("js"),
    "pyodide_js": lambda: __import__("pyodide_js"),
    "run_js": lambda: run_js("1"),
    "compile": lambda: to_js([]).constructor.constructor("return 1")(),
    "own file": lambda: open("/tmp/own", "w").write("x"),
}
os.system("touch " + variables["planted"])
worked = []
for name, attempt in attempts.items():
    try:
        attempt()
        worked.append(name)
    except Exception:
        pass
print("Zoë", end="")
{"worked": worked, "rate": os.environ["RATE"]}`;
    const [confined, failed] = await Promise.all([
      run(code, { ...python, variables }),
      run("total = variables['order']['total']\nreturn total / 0", python),
    ]);
    expect(confined).toEqual({ ok: true, output: { worked: ["own file"], rate: "2" }, stdout: "Zoë" });
    expect(wereTouched()).toBe(false);
    expect(failed).toEqual({ ok: false, code: "CODE_FAILED", message: "ZeroDivisionError: division by zero (line 2)" });
  }, 60_000);

  it("gives a long integer as text, and fails on a result that would come back as another", async () => {
    const results = await Promise.all(
      ["[0, -120, 10**20, 2**70 + 1]", "{1: 'a', '1': 'b'}"].map((code) => run(code, python)),
    );
    expect(results).toMatchObject([
      { output: [0, -120, "100000000000000000000", "1180591620717411303425"] },
      { code: "CODE_FAILED", message: expect.stringContaining("two keys") },
    ]);
  }, 60_000);
});

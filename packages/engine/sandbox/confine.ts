import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { bundleIncomplete } from "../../core/values/errors.ts";
import type { CodeRequest } from "../host/ports.ts";

/** Each interpreter, and for QuickJS the one of its builds that is used. */
export const INTERPRETERS = {
  javascript: ["quickjs-emscripten-core", "@jitl/quickjs-wasmfile-release-sync"],
  python: ["pyodide"],
};
/** What each interpreter's WebAssembly memory holds before any code runs. */
const INTERPRETER_MB = { javascript: 16, python: 32 };
const PAGES_PER_MB = 16;

function filesFor(language: CodeRequest["language"]): { folder: string; interpreter: string; variant?: string } {
  try {
    const folder = realpathSync(join(dirname(fileURLToPath(import.meta.url)), "confined"));
    const [interpreter = "", variant] = INTERPRETERS[language].map((name) =>
      createRequire(import.meta.url).resolve(name),
    );
    return { folder, interpreter, variant };
  } catch (error) {
    throw bundleIncomplete("The sandbox", error);
  }
}

/**
 * Starts the process that runs one request. It has none of the host's settings, writes no files, starts no processes or
 * threads, and reads only installed packages and its own folder. A bundle needs `confined/` beside it, and the packages.
 */
export function confine(request: CodeRequest): ChildProcessWithoutNullStreams {
  const { language, memoryMb } = request;
  const { folder, interpreter, variant } = filesFor(language);
  const flags = [
    process.allowedNodeEnvironmentFlags.has("--permission") ? "--permission" : "--experimental-permission",
    `--allow-fs-read=${folder}`,
    `--allow-fs-read=${installation(interpreter)}`,
    "--disallow-code-generation-from-strings",
    ...(language === "python" ? ["--frozen-intrinsics", "--experimental-vm-modules"] : []),
    `--wasm-max-mem-pages=${(memoryMb + INTERPRETER_MB[language]) * PAGES_PER_MB}`,
    `--max-old-space-size=${memoryMb + 128}`,
    "--no-warnings",
  ];
  // Lambda keeps Node's own OpenSSL in a folder that the loader finds through this variable.
  const env = { LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH };
  const child = spawn(process.execPath, [...flags, join(folder, "main.mjs")], { cwd: folder, env });
  // A child that dies before it has read the request is reported by its exit.
  child.stdin.on("error", () => {}).end(JSON.stringify({ ...request, interpreter, variant }));
  return child;
}

/** The outermost node_modules, which also holds a package's own dependencies under npm, pnpm and Yarn. */
function installation(file: string): string {
  const parts = file.split(sep);
  const at = parts.indexOf("node_modules");
  return at < 0 ? dirname(file) : parts.slice(0, at + 1).join(sep);
}

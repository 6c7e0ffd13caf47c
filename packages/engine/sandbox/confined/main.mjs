// One process runs one code step: a CodeRequest on stdin, a CodeResult on stdout. This folder is plain JavaScript
// because Node runs it as it is, from the sources, from dist/ and beside a Lambda bundle.
import { readFileSync, writeFileSync } from "node:fs";
import { runInNewContext } from "node:vm";

/** @type {import("../../host/ports.ts").CodeRequest & { interpreter: string }} */
const request = JSON.parse(readFileSync(0, "utf8"));
const { language, timeoutMs, memoryMb, maxOutputBytes } = request;

function finish(result) {
  writeFileSync(1, JSON.stringify(result));
  process.exit(0);
}

const fail = (code, message) => finish({ ok: false, code, message });

function checkSize(bytes) {
  if (bytes <= maxOutputBytes) return;
  fail(
    "CODE_OUTPUT_LIMIT",
    `The code's output is over ${maxOutputBytes} bytes. Raise code.maxOutputBytes or give less.`,
  );
}

let stdout = "";
let printedBytes = 0;

function print(text) {
  printedBytes += Buffer.byteLength(text);
  checkSize(printedBytes);
  stdout += text;
}

const { prepare } = await import(language === "python" ? "./python.mjs" : "./javascript.mjs");
const run = await prepare(request, print);

/** @type {{ json?: string, error?: string, outOfMemory?: boolean }} */
let outcome;
try {
  // The process times itself, so that the interpreter's start is not counted and a loop ends even if the parent dies.
  outcome = runInNewContext("run()", { run }, { timeout: timeoutMs });
} catch (error) {
  if (error?.code === "ERR_SCRIPT_EXECUTION_TIMEOUT")
    fail("CODE_TIMEOUT", `The code ran for more than ${timeoutMs} ms. Raise the step's timeoutMs or do less.`);
  outcome = { error: `The interpreter stopped: ${error?.message ?? error}` };
}

if (outcome.outOfMemory)
  fail("CODE_MEMORY_LIMIT", `The code needed more than ${memoryMb} MB. Raise code.memoryMb or use less.`);
if (outcome.error !== undefined) fail("CODE_FAILED", outcome.error.slice(0, 4000));
checkSize(Buffer.byteLength(outcome.json ?? ""));
finish({ ok: true, output: outcome.json === undefined ? stdout : JSON.parse(outcome.json), stdout });

import { createRequire } from "node:module";

/** QuickJS's JS_EVAL_FLAG_ASYNC: a script may await, and gives a promise of `{ value }`. */
const ASYNC_SCRIPT = 1 << 7;
const COMPILE_ONLY = 1 << 5;
/** Small enough that QuickJS reports an overflow before the real stack has one. */
const STACK_BYTES = 256 * 1024;

const PRELUDE = `(print, input) => {
  const show = (value) => (typeof value !== "object" || value instanceof Error ? String(value) : JSON.stringify(value));
  const log = (...values) => print(stringify(values.map(show).join(" ") + "\\n"));
  const ignore = () => {};
  const console = { log, info: log, debug: log, warn: ignore, error: ignore };
  Object.assign(globalThis, JSON.parse(input), { console });
  const { stringify } = JSON;
  // JSON would quietly make null, {} or nothing of these.
  const lost = (value, inList) => {
    if (typeof value === "number" && !Number.isFinite(value)) return String(value);
    if (typeof value === "function" || typeof value === "symbol") return "a " + typeof value;
    if (value === undefined) return inList ? "undefined" : "";
    const kind = Object.prototype.toString.call(value).slice(8, -1);
    if (kind === "Date") return Number.isNaN(value.getTime()) ? "an invalid Date" : "";
    return typeof value === "object" && !/^(Null|Object|Array)$/.test(kind) && !value.toJSON ? "a value of type " + kind : "";
  };
  function exact(key, value) {
    const what = lost(this[key], Array.isArray(this));
    if (what) throw { message: "The result holds " + what + (key && ' at "' + key + '"') + ", which JSON cannot hold", name: "TypeError" };
    if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) <= 2 ** 64)
      throw { message: "The result holds " + value + ", which may have lost digits. Keep it as text or a BigInt", name: "RangeError" };
    return typeof value === "bigint" ? String(value) : value;
  }
  return async (result) => stringify(await (await result).value, exact);
}`;

/** QuickJS is compiled to WebAssembly and has no I/O of its own: `print` is all that the code can call outside it. */
export async function prepare({ interpreter, variant, code, variables, environment, memoryMb }, print) {
  const load = createRequire(import.meta.url);
  const quickjs = await load(interpreter).newQuickJSWASMModuleFromVariant(load(variant).default);
  const runtime = quickjs.newRuntime({ memoryLimitBytes: memoryMb * 2 ** 20, maxStackSizeBytes: STACK_BYTES });
  const context = runtime.newContext();
  // No handle is disposed of, since the process ends with the step.
  const toJson = context
    .callFunction(
      context.evalCode(PRELUDE).unwrap(),
      context.undefined,
      // Text crosses as JSON, since a C string ends at its first NUL.
      context.newFunction("print", (text) => print(JSON.parse(context.getString(text)))),
      context.newString(JSON.stringify({ variables, environment })),
    )
    .unwrap();

  function failed(handle) {
    const error = context.dump(handle);
    // With no memory left for an error, QuickJS throws null.
    if (error === null || (error?.name === "InternalError" && error.message === "out of memory"))
      return { outOfMemory: true };
    if (!error?.message) return { error: `The code threw ${JSON.stringify(error)}` };
    const line = /step\.js:(\d+)/.exec(error.stack)?.[1];
    return { error: `${error.name ?? "Error"}: ${error.message}${line ? ` (line ${line})` : ""}` };
  }

  return () => {
    // Code that does not compile as a script may be a function's body, with a `return`.
    const isScript = !context.evalCode(code, "step.js", ASYNC_SCRIPT | COMPILE_ONLY).error;
    const result = context.evalCode(isScript ? code : `(async () => {${code}\n})()`, "step.js", ASYNC_SCRIPT);
    if (result.error) return failed(result.error);
    const promise = context.callFunction(toJson, context.undefined, result.value);
    if (promise.error) return failed(promise.error);
    const jobs = runtime.executePendingJobs();
    if (jobs.error) return failed(jobs.error);
    const state = context.getPromiseState(promise.value);
    if (state.type === "pending") return { error: "The code awaits a promise that nothing can settle." };
    if (state.type === "rejected") return failed(state.error);
    return context.typeof(state.value) === "string" ? { json: context.getString(state.value) } : {};
  };
}

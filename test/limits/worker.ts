import { parentPort } from "node:worker_threads";
import { CASES } from "./cases.ts";
import { FULL_SIZE } from "./full-size.ts";

parentPort?.on("message", async (name: string) => {
  const fate = await { ...CASES, ...FULL_SIZE }[name]?.[0]();
  parentPort?.postMessage("polluted" in {} ? "Object.prototype was changed" : fate);
});

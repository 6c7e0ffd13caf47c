// npm run bench [-- SECTION ...], or for the bill alone as one object: npm run --silent bench -- aws --json
import { execSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import { here, launch } from "./processes.mjs";

if (process.argv.slice(2).sort().join(" ") === "--json aws") {
  console.log(JSON.stringify((await import("./aws.mjs")).awsFigures()));
  process.exit(0);
}

if (!fs.existsSync(here("node_modules"))) execSync("npm ci --ignore-scripts", { cwd: here("."), stdio: "inherit" });

const { speed } = await import("./speed.mjs");
const { memory, startUp, storage } = await import("./footprint.mjs");
const { aws } = await import("./aws.mjs");
const { sessions } = await import("./sessions.mjs");
const { waits } = await import("./waits.mjs");
const { flow } = await import("./flow.mjs");
const { search } = await import("./search.mjs");
const { functions } = await import("./functions.mjs");
const { loops } = await import("./loops.mjs");
const SECTIONS = { speed, functions, loops, sessions, waits, flow, search, storage, memory, start: startUp, aws };

const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SECTIONS);
const unknown = wanted.find((name) => !Object.hasOwn(SECTIONS, name));
if (unknown) {
  console.error(`There is no section "${unknown}". Use any of: ${Object.keys(SECTIONS).join(", ")}.`);
  process.exit(2);
}

const targets = [];
const report = {
  table(head, rows) {
    console.log(`${[head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n")}\n`);
  },
  target(what, value, { atMost, atLeast }) {
    const met = atMost === undefined ? value >= atLeast : value <= atMost;
    targets.push([
      what,
      value.toFixed(2),
      atMost === undefined ? `at least ${atLeast}` : `at most ${atMost}`,
      met ? "met" : "MISSED",
    ]);
  },
};

console.log(
  `Node ${process.version}, ${os.availableParallelism()} cores of ${os.cpus()[0].model}, load ${os.loadavg()[0].toFixed(1)}\n`,
);
const model = launch(process.execPath, [here("model.mjs")]);
for (const name of wanted) await SECTIONS[name](await model.url, report);
report.table(["Figure", "Measured", "Target", ""], targets);
process.exit(0);

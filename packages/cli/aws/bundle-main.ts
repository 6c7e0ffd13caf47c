// Run by `stepwell/sst` as: node dist/bundle.js OUT OPTIONS

import { writeFile } from "node:fs/promises";
import path from "node:path";
import type { BundleOptions } from "../../aws/deployment.ts";
import { messageOf } from "../../core/values/errors.ts";
import { loadProject } from "../../local/project/load.ts";
import { bundleFunctions } from "./bundle.ts";

const [out = "", options = "{}"] = process.argv.slice(2);
const { config, stage, ...shipping } = JSON.parse(options) as BundleOptions;

// The user's module may have opened a connection, so the process is ended outright.
try {
  const bundles = await bundleFunctions(
    await loadProject({ cwd: process.cwd(), config, stage, deploys: true }),
    out,
    shipping,
  );
  await writeFile(path.join(out, "bundles.json"), JSON.stringify(bundles));
  process.exit(0);
} catch (error) {
  process.stderr.write(`${messageOf(error)}\n`, () => process.exit(1));
}

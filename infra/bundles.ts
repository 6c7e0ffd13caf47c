import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import path from "node:path";
import { promisify } from "node:util";
import type { BundleOptions, Bundles } from "../packages/aws/deployment.ts";

/**
 * SST folds this file into a program of its own, with an older esbuild. So the package is found from the project,
 * and the bundler gets its own process, which also keeps the user's module out of SST's.
 */
export async function bundleFunctions({ config, install, copyFiles, architecture }: BundleOptions): Promise<Bundles> {
  const { root, work } = $cli.paths;
  const manifest = createRequire(path.join(root, "package.json")).resolve("stepwell/package.json");
  const bundler = path.join(path.dirname(manifest), "dist", "bundle.js");
  const out = path.join(work, "stepwell", $app.stage);
  const options = {
    config: process.env.STEPWELL_DEPLOY_CONFIG ?? config,
    stage: $app.stage,
    install,
    copyFiles,
    architecture,
  };
  await promisify(execFile)(process.execPath, [bundler, out, JSON.stringify(options)], { cwd: root });
  return JSON.parse(await readFile(path.join(out, "bundles.json"), "utf8"));
}

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { expect } from "vitest";
import { bundleFunctions } from "../../packages/cli/aws/bundle.ts";
import { ROOT } from "../support/cli.ts";
import { scratchFolder } from "../support/scratch.ts";

/** The size of what a model step loads, and its load time over that of its main libraries alone. */
export async function measureLoading() {
  const out = scratchFolder();
  const { step } = await bundleFunctions(
    { root: out, host: { config: {}, env: {}, agents: {}, module: {} } } as any,
    join(out, "functions"),
  );
  const { outputs } = JSON.parse(readFileSync(`${step}.meta.json`, "utf8"));
  const entries = Object.keys(outputs).filter((file) =>
    /functions\/step\.ts|models\/remote\.ts/.test(outputs[file].entryPoint),
  );
  const loaded = new Set(entries);
  for (const file of loaded) {
    for (const { path, kind, external } of outputs[file].imports)
      if (kind === "import-statement" && !external) loaded.add(path);
  }
  const reference = join(out, "reference.mjs");
  const contents = `export { default } from "openai";
    export * as z from "zod";
    import { DynamoDBClient, GetItemCommand } from "@aws-sdk/client-dynamodb";
    await new DynamoDBClient().send(new GetItemCommand({ TableName: "table", Key: {} }));`;
  const banner = { js: 'import{createRequire as r}from"node:module";const require=r(import.meta.url);' };
  await build({
    stdin: { contents, resolveDir: ROOT },
    outfile: reference,
    bundle: true,
    minify: true,
    format: "esm",
    platform: "node",
    banner,
  });

  // Each bundle is timed until it is about to make its first request to AWS, and is stopped there.
  const loadMs = (files: string[]) => {
    const script = `import { Socket } from "node:net";
      const began = performance.now();
      Socket.prototype.connect = () => process.exit(console.log(String(performance.now() - began)));
      for (const file of process.argv.slice(1)) await import(file);`;
    return Number(
      execFileSync(process.execPath, ["--input-type=module", "-e", script, ...files], { encoding: "utf8" }),
    );
  };
  const entryLast = entries.toSorted((a, b) => Number(a.endsWith("index.mjs")) - Number(b.endsWith("index.mjs")));
  expect(entries).toHaveLength(2);
  return {
    bytes: [...loaded].reduce((sum, file) => sum + outputs[file].bytes, 0),
    loadRatios: Array.from(
      { length: 15 },
      () => loadMs(entryLast.map((file) => join(ROOT, file))) / loadMs([reference]),
    ),
  };
}

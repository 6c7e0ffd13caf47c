import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("../..", import.meta.url));

/** Edits the sources as they are read. The files stay as they are. */
const editing = (edits) => ({
  name: "edit",
  setup(bundler) {
    const left = new Set(edits);
    bundler.onLoad({ filter: /\.ts$/ }, ({ path: file }) => {
      let contents = fs.readFileSync(file, "utf8");
      for (const edit of edits) {
        const [where, before, after] = edit;
        if (file !== path.join(root, "packages", where) || !contents.includes(before)) continue;
        contents = contents.replace(before, after);
        left.delete(edit);
      }
      return { contents, loader: "ts" };
    });
    bundler.onEnd(() => ({ errors: [...left].map(([where, code]) => ({ text: `${where} no longer has: ${code}` })) }));
  },
});

/** Makes one file that a worker thread can run, with the edits of a fence if there are any. */
export async function bundle(entry, outfile, edits = []) {
  await build({
    entryPoints: [path.join(root, entry)],
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    // These load on demand, for providers, servers and pages that a simulated world does not have.
    external: ["*/remote.ts", "*/mcp.ts", "*/stripe-export.ts", "#console"],
    banner: { js: 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);' },
    plugins: edits.length ? [editing(edits)] : [],
  });
}

// Node runs these in a thread of its own, once `stepwell/register` has been imported.
import { readFile } from "node:fs/promises";
import type { LoadHook, ResolveHook } from "node:module";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { createJiti } from "jiti";

/** What Node cannot find may be a path of the tsconfig, or a file with another extension or none. */
export const resolve: ResolveHook = async (specifier, context, next) => {
  try {
    return await next(specifier, context);
  } catch (error) {
    const { parentURL } = context;
    const url =
      parentURL?.startsWith("file:") &&
      createJiti(parentURL, { tsconfigPaths: true }).esmResolve(specifier, { try: true });
    if (!url) throw error;
    return next(url, context);
  }
};

export const load: LoadHook = async (url, context, next) => {
  const file = url.startsWith("file:") ? fileURLToPath(url) : "";
  if (file.endsWith(".json") && !context.importAttributes.type)
    return { format: "module", source: `export default ${await readFile(file, "utf8")}`, shortCircuit: true };
  if (!/\.(m?ts|tsx)$/.test(file)) return next(url, context);
  const { outputFiles } = await build({
    ...{ entryPoints: [file], outfile: `${file}.js`, write: false, logLevel: "silent" },
    ...{ format: "esm", target: `node${process.versions.node}`, sourcemap: "inline", keepNames: true },
  });
  return { format: "module", source: outputFiles[0]?.text, shortCircuit: true };
};

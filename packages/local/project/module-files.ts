import { createRequire, register } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";
import type { BuildFailure } from "esbuild";
import { shortPath } from "./text.ts";

/**
 * The project's own files that a module is made of, unless its imports cannot all be followed just now. `fault` is a
 * syntax error in one of them. Loading would miss it in a file that is imported only when a tool is called.
 */
export async function filesOf(module: string): Promise<{ files?: string[]; fault?: string }> {
  const { build } = await import("esbuild");
  const absWorkingDir = path.dirname(module);
  const whole = (file: string): string => path.resolve(absWorkingDir, file);
  try {
    const built = await build({
      ...{ entryPoints: [module], absWorkingDir, bundle: true, packages: "external", platform: "node", format: "esm" },
      ...{ write: false, metafile: true, logLevel: "silent" },
    });
    return { files: Object.keys(built.metafile.inputs).map(whole) };
  } catch (error) {
    const { text, location: at } =
      (error as BuildFailure).errors?.find(({ text }) => /^(Unexpected|Expected|Unterminated)/.test(text)) ?? {};
    return { fault: at ? `${shortPath(whole(at.file))}:${at.line}:${at.column + 1}: ${text}` : undefined };
  }
}

/** Node keeps an ES module for ever under its URL, so this gives each file a new one. The latest hook has the last word. */
const renaming = (urls: string[], query: string): string => `
  const urls = new Set(${JSON.stringify(urls)});
  export async function resolve(specifier, context, next) {
    const found = await next(specifier, context);
    const [url] = found.url.split("?");
    return urls.has(url) ? { ...found, url: url + "${query}" } : found;
  }`;

let generation = 0;

/** Makes the next import of these files read them again. Packages stay loaded. */
export function forget(files: string[]): void {
  const { cache } = createRequire(import.meta.url ?? __filename);
  for (const file of files) delete cache[file];
  const urls = files.filter((file) => /\.m?js$/.test(file)).map((file) => pathToFileURL(file).href);
  if (urls.length) register(`data:text/javascript,${encodeURIComponent(renaming(urls, `?reload=${++generation}`))}`);
}

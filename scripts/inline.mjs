// Decides which dependencies are built into dist/, and credits them.
import fs from "node:fs";
import { relative } from "node:path";

/** What `stepwell run` loads. As hundreds of separate files, these take longer to load than the run takes. */
const INLINED =
  /^(@hono\/zod-openapi|commander|dotenv|eventsource-parser|fastest-levenshtein|hono|ipaddr\.js|jexl|lru-cache|openai|p-map|standardwebhooks|yaml|zod)(\/|$)/;

export const inlineDependencies = {
  name: "inline-dependencies",
  setup(build) {
    build.onResolve({ filter: /^[^./]/ }, ({ path, importer, kind }) => {
      const isInlined =
        kind === "entry-point" ||
        /(^|[/\\])node_modules[/\\]/.test(relative(process.cwd(), importer)) ||
        INLINED.test(path);
      return isInlined ? undefined : { path, external: true };
    });
  },
};

/** Inlined CommonJS code asks for Node's own modules with `require`. */
export const REQUIRE =
  'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url ?? __filename);';

export function noticesFor({ inputs }) {
  const folders = Object.keys(inputs).flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []);
  const notices = [...new Set(folders)].sort().map((folder) => {
    const { name, version, license } = JSON.parse(fs.readFileSync(`${folder}/package.json`, "utf8"));
    const texts = fs.readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [
      `${name} ${version} (${license})`,
      ...texts.map((file) => fs.readFileSync(`${folder}/${file}`, "utf8")),
    ].join("\n\n");
  });
  return ["This build includes code from these packages.", ...notices].join(`\n\n${"-".repeat(80)}\n\n`);
}

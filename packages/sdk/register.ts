// `stepwell/register`: lets Node import TypeScript as Stepwell loads a module, for tests under `node --test`.
import { register } from "node:module";

process.setSourceMapsEnabled(true);
register("./import-hooks.js", import.meta.url);

import { existsSync, readFileSync } from "node:fs";
import { SourceMap, type SourceOrigin } from "node:module";
import { fileURLToPath } from "node:url";

/* Where the user's code threw. Only the operator is shown this, and it holds no message, so no secret and no masked value. */

/** In a deployment's source maps, Stepwell's own files are named so. */
export const OWN_SOURCE = "stepwell:";

/** How the paths of Stepwell's own files begin: in the source, or as built. A bundle in CommonJS has no URL. */
const OWN =
  import.meta.url && fileURLToPath(new URL(import.meta.url.endsWith(".ts") ? "../.." : "chunk-", import.meta.url));

const FRAME = /^\s+at (?:async )?(?:(.*?) \()?((?:file:|\/|[A-Za-z]:\\).*):(\d+):(\d+)\)?$/;
const MAX_FRAMES = 12;
const MAX_CAUSES = 3;

const maps = new Map<string, SourceMap | undefined>();

/** A map is read at the first throw in its file. Node's own support reads them all at every start. */
function mapOf(file: string): SourceMap | undefined {
  if (!maps.has(file))
    maps.set(
      file,
      existsSync(`${file}.map`) ? new SourceMap(JSON.parse(readFileSync(`${file}.map`, "utf8"))) : undefined,
    );
  return maps.get(file);
}

function frameOf(text: string): string[] {
  const [, name, where, line, column] = FRAME.exec(text) ?? [];
  if (!where) return [];
  const file = where.startsWith("file:") ? fileURLToPath(where) : where;
  const origin: Partial<SourceOrigin> | undefined = mapOf(file)?.findOrigin(Number(line), Number(column));
  if (origin?.fileName?.startsWith(OWN_SOURCE) ?? (OWN && file.startsWith(OWN))) return [];
  const place = `${origin?.fileName ?? file}:${origin?.lineNumber ?? line}:${origin?.columnNumber ?? column}`;
  return [name ? `at ${name} (${place})` : `at ${place}`];
}

function framesOf({ stack, message }: Error): string[] {
  const text = String(stack);
  // A message can hold lines that look like frames.
  const after = text.indexOf(message) + message.length;
  return text
    .slice(text.includes(message) ? after : 0)
    .split("\n")
    .flatMap(frameOf)
    .slice(0, MAX_FRAMES);
}

/** The frames of an error and of its causes, without Stepwell's and Node's. Undefined if that leaves none. */
export function stackOf(thrown: unknown): string | undefined {
  const stacks: string[] = [];
  try {
    for (let error = thrown, depth = 0; error && depth <= MAX_CAUSES; error = (error as Error).cause, depth++)
      if (typeof (error as Error).stack === "string") stacks.push(framesOf(error as Error).join("\n"));
  } catch {
    // An odd error or a broken map must not hide the failure itself.
  }
  return stacks.filter(Boolean).join("\ncaused by\n") || undefined;
}

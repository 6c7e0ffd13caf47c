import { readdirSync } from "node:fs";
import path from "node:path";
import { type Manifest, manifest } from "../../core/schema/manifest.ts";
import { invalid } from "../../core/values/errors.ts";
import { isObject } from "../../core/values/json.ts";
import { isDocumentName, locate, parseSource, readSource, type Source } from "./document.ts";
import { shortPath } from "./text.ts";

export interface AgentFile {
  source: Source;
  manifest: Manifest;
}

export const parseAgent = (source: Source): AgentFile => ({
  source,
  manifest: parseSource(source, manifest, "MANIFEST_INVALID"),
});

export const isRunManifest = (value: unknown): boolean => isObject(value) && "agent" in value && !("steps" in value);

/** The YAML and JSON files under a folder. Editors keep their drafts in hidden files. */
export function documentsIn(folder: string): string[] {
  return readdirSync(folder, { withFileTypes: true })
    .filter(({ name }) => !name.startsWith(".") && name !== "node_modules")
    .flatMap((entry) => {
      const file = path.join(folder, entry.name);
      return entry.isDirectory() ? documentsIn(file) : isDocumentName(file) ? [file] : [];
    })
    .sort();
}

/** By `id`, or else by file name. Run manifests, variables files and other data may sit among the agents. */
export function readAgents(folder: string): Map<string, AgentFile> {
  const agents = new Map<string, AgentFile>();
  for (const file of documentsIn(folder)) {
    const source = readSource(file);
    const { value } = source;
    if (!isObject(value) || isRunManifest(value) || !("steps" in value || "schemaVersion" in value)) continue;
    const agent = parseAgent(source);
    const id = agent.manifest.id ?? path.basename(file).replace(/(\.agent)?\.\w+$/i, "");
    const twin = agents.get(id);
    if (twin) {
      const message = `${shortPath(twin.source.file)} is also called "${id}". Give one of them another id`;
      throw locate(invalid("MANIFEST_INVALID", [{ path: ["id"], message }]), (path) => ({ source, path }));
    }
    agents.set(id, { source, manifest: { ...agent.manifest, id } });
  }
  return agents;
}

import path from "node:path";
import type { Step } from "../../core/schema/manifest.ts";
import type { GivenVariables } from "../../core/schema/request.ts";
import { givenVariables, type RunRequest, runManifest } from "../../core/schema/request.ts";
import { type AgentFile, isRunManifest, parseAgent } from "./agents.ts";
import { isDocumentName, type Origin, parseSource, readSource, type Source } from "./document.ts";

/** A variable's value is bounded by its size alone, as it is over HTTP. */
const DATA = { uncounted: ["value"] };

/** What a file asks for, with the way back from the request's fields to the files. */
export interface RunFile {
  request: RunRequest;
  origin: Origin;
  isRunManifest?: boolean;
}

export const agentById = (ref: string): RunFile => ({ request: { agent: { ref } }, origin: () => undefined });

function referencesOf(steps: Step[]): string[] {
  return steps.flatMap((step) => {
    if (step.type === "loop") return referencesOf(step.steps);
    if (step.type === "sub-run") return step.manifestRef ?? referencesOf(step.manifest?.steps ?? []);
    return step.type === "prompt" ? [...(step.agents ?? []), ...[step.contract?.fallbackAgent ?? []].flat()] : [];
  });
}

/** A reference that ends like a file name is a file, relative to the root manifest. It travels with the request. */
function referencedFiles(root: AgentFile): Map<string, AgentFile> {
  const found = new Map<string, AgentFile>();
  const pending = referencesOf(root.manifest.steps);
  for (const reference of pending) {
    if (!isDocumentName(reference) || found.has(reference)) continue;
    const agent = parseAgent(readBeside(root.source, reference));
    found.set(reference, agent);
    pending.push(...referencesOf(agent.manifest.steps));
  }
  return found;
}

const readBeside = (source: Source, reference: string): Source =>
  readSource(path.resolve(path.dirname(source.file), reference.replaceAll("\\", "/")));

function fromAgent(source: Source): RunFile {
  const root = parseAgent(source);
  const files = referencedFiles(root);
  const agents = Object.fromEntries([...files].map(([reference, { manifest }]) => [reference, manifest]));
  return {
    request: { manifest: root.manifest, ...(files.size > 0 && { agents }) },
    origin: ([field, ...path]) => {
      if (field === "manifest") return { source, path };
      const file = field === "agents" ? files.get(String(path[0])) : undefined;
      return file && { source: file.source, path: path.slice(1) };
    },
  };
}

/** Reads an agent manifest, or a run manifest whose `agent.ref` is a file or the id of one of the host's agents. */
export function readRunFile(file: string): RunFile {
  const source = readSource(file);
  if (!isRunManifest(source.value)) return fromAgent(source);
  const { $schema, schemaVersion, agent, ...fields } = parseSource(source, runManifest, "RUN_MANIFEST_INVALID", DATA);
  const target = isDocumentName(agent.ref) ? fromAgent(readBeside(source, agent.ref)) : undefined;
  return {
    isRunManifest: true,
    request: { ...fields, ...(target?.request ?? { agent }) },
    origin: (path) =>
      target?.origin(path) ?? (Object.hasOwn(source.value as object, path[0] ?? "") ? { source, path } : undefined),
  };
}

export function readVariables(file: string): { source: Source; variables: GivenVariables } {
  const source = readSource(file);
  const bounds = Array.isArray(source.value) ? DATA : { maxNodes: Number.POSITIVE_INFINITY };
  return { source, variables: parseSource(source, givenVariables, "VARIABLES_INVALID", bounds) };
}

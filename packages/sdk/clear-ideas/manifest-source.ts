import { existsSync, realpathSync } from "node:fs";
import path from "node:path";
import type { Manifest } from "../../core/schema/manifest.ts";
import { StepwellError } from "../../core/values/errors.ts";

/** Reads YAML and JSON manifests from one folder. No reference, and no link in the folder, leads outside it. */
export class FileAgentManifestSource {
  readonly #folder: string;
  readonly #file: string | undefined;

  constructor(folder: string, file?: string) {
    this.#folder = path.resolve(folder);
    this.#file = file;
  }

  async loadManifest(reference: string | undefined = this.#file): Promise<Manifest> {
    const refuse = (message: string): StepwellError => new StepwellError("invalid", "REFERENCE_INVALID", message);
    if (!reference) throw refuse("No manifest was named. Give a file name to the constructor or to loadManifest.");
    const file = path.resolve(this.#folder, reference);
    const real = (name: string): string => (existsSync(file) ? realpathSync(name) : name);
    const relative = path.relative(real(this.#folder), real(file));
    if (relative.split(path.sep)[0] === ".." || path.isAbsolute(relative)) {
      throw refuse(`"${reference}" is outside ${this.#folder}. Name a file inside that folder.`);
    }
    const [{ parseAgent }, { readSource }] = await Promise.all([
      import("../../local/project/agents.ts"),
      import("../../local/project/document.ts"),
    ]);
    return parseAgent(readSource(file)).manifest;
  }
}

import { randomUUID } from "node:crypto";
import { mkdir, open, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { StepwellError } from "../core/values/errors.ts";
import type { Blobs } from "../engine/host/ports.ts";
import { codeOf, diskError } from "./disk-errors.ts";

export function fileBlobs(directory: string): Blobs {
  const root = resolve(directory);

  function pathOf(key: string): string {
    if (!/^[\w-]+(\/[\w-]+)*$/.test(key))
      throw new StepwellError("invalid", "BLOB_KEY_INVALID", `${JSON.stringify(key)} is not a blob's key.`);
    // macOS and Windows ignore case in file names, and keys do not.
    return join(
      root,
      key.replace(/[A-Z]/g, (capital) => `+${capital.toLowerCase()}`),
    );
  }

  return {
    async put(key, bytes) {
      const file = `${pathOf(key)}.blob`;
      const draft = `${file}.${randomUUID()}`;
      try {
        await mkdir(dirname(file), { recursive: true });
        await writeFile(draft, bytes, { flush: true });
        await rename(draft, file);
        // Another writer may have made these folders and not synced them yet.
        for (let folder = file; folder !== dirname(root); ) {
          folder = dirname(folder);
          await syncFolder(folder);
        }
      } catch (error) {
        await rm(draft, { force: true }).catch(() => {});
        throw diskError(error, root);
      }
    },
    async get(key) {
      try {
        return await readFile(`${pathOf(key)}.blob`);
      } catch (error) {
        if (codeOf(error) === "ENOENT") return undefined;
        throw diskError(error, root);
      }
    },
    async clear(folder) {
      await rm(pathOf(folder), { recursive: true, force: true }).catch((error: unknown) => {
        throw diskError(error, root);
      });
    },
  };
}

/** A new name lasts through a power cut only once its folder is synced. Windows cannot sync a folder. */
async function syncFolder(path: string): Promise<void> {
  if (process.platform === "win32") return;
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

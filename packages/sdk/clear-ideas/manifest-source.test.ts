import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "../../../test/support/cli.ts";
import { FileAgentManifestSource } from "./manifest-source.ts";

const manifest = { schemaVersion: "1.0", steps: [] };

test("manifests are read from the folder, and never from outside it", async () => {
  const root = folderWith({ "agents/a.yaml": manifest, "agents/b.json": { steps: [] }, "outside.json": manifest });
  symlinkSync(join(root, "outside.json"), join(root, "agents/link.json"));
  const source = new FileAgentManifestSource(join(root, "agents"), "a.yaml");

  expect(await source.loadManifest()).toEqual(manifest);
  await expect(source.loadManifest("b.json")).rejects.toThrow(/b\.json:1: schemaVersion/);
  await expect(source.loadManifest("../outside.json")).rejects.toThrow(/is outside/);
  await expect(source.loadManifest("link.json")).rejects.toThrow(/is outside/);
});

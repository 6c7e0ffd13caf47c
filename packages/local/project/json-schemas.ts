import * as z from "zod";
import { manifest } from "../../core/schema/manifest.ts";
import { runManifest } from "../../core/schema/request.ts";
import { writtenConfigSchema } from "../../engine/host/config.ts";

/** What editors complete and check files with. Draft 7 is the newest that they all read. */
export function jsonSchemas(): Record<"manifest" | "run" | "config", object> {
  const convert = (schema: z.ZodType, title: string): object => ({
    title,
    ...z.toJSONSchema(schema, { target: "draft-7", io: "input" }),
  });
  return {
    manifest: convert(manifest, "Stepwell agent manifest"),
    run: convert(runManifest, "Stepwell run manifest"),
    config: convert(writtenConfigSchema, "Stepwell config"),
  };
}

import * as z from "zod";
import { count, name, unsupported } from "../../../core/schema/fields.ts";

/** The part of a live conversation's config that the provider is told. */
export const speech = z.strictObject({
  responseModalities: z
    .array(z.enum(["AUDIO", "TEXT"]))
    .length(1, 'Choose ["AUDIO"], which comes with its transcript, or ["TEXT"]')
    .optional(),
  speechConfig: z
    .strictObject({
      voiceConfig: z.strictObject({ prebuiltVoiceConfig: z.strictObject({ voiceName: name }) }).optional(),
      languageCode: unsupported("speechConfig.languageCode", "Name the language in the instruction"),
    })
    .optional(),
  inputAudioTranscription: z.strictObject({ model: name.optional(), language: name.optional() }).optional(),
  outputAudioTranscription: z.strictObject({}).optional(),
  realtimeInputConfig: z
    .strictObject({
      automaticActivityDetection: z
        .strictObject({
          disabled: z.boolean().optional(),
          prefixPaddingMs: z.int().min(0).optional(),
          silenceDurationMs: count.optional(),
        })
        .optional(),
    })
    .optional(),
});

export type Speech = z.infer<typeof speech>;

import type { RealtimeSessionCreateRequest } from "openai/resources/realtime/realtime";
import type { ModelReference } from "../../../core/schema/fields.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import { own } from "../../../core/values/json.ts";
import { providerIn } from "../../host/config.ts";
import type { Host } from "../../host/host.ts";
import { profileOf } from "../resolve.ts";
import type { Target } from "../wire/endpoint.ts";
import { readEndpoint } from "../wire/endpoint.ts";
import type { Speech } from "./speech.ts";

export const unsupported = (what: string, fix: string): StepwellError =>
  new StepwellError("invalid", "LIVE_UNSUPPORTED", `Live mode does not support ${what}. ${fix}.`);

export function targetOf(host: Host, reference: ModelReference): Target {
  const { provider, model, options, capabilities } = profileOf(host, reference);
  const config = providerIn(host.config, provider);
  if (own(host.module.providers, provider) || (config?.driver !== "openai" && config?.driver !== "openai-compatible"))
    throw unsupported(`the provider "${provider}"`, "Use one whose driver is openai or openai-compatible");
  const [option] = Object.keys({ ...options, ...(typeof reference === "object" && reference.options) });
  if (option) throw unsupported(`the model option "${option}"`, "Remove it");
  return { endpoint: readEndpoint(provider, config, host.env), model, parameters: {}, capabilities };
}

const PCM = { type: "audio/pcm", rate: 24000 } as const;

/** The provider never answers or cancels by itself: each response is a task of a run, and is paid for as one. */
export function sessionFor(config: Speech): RealtimeSessionCreateRequest {
  const { disabled, prefixPaddingMs, silenceDurationMs } = config.realtimeInputConfig?.automaticActivityDetection ?? {};
  const detection = {
    type: "server_vad",
    create_response: false,
    interrupt_response: false,
    prefix_padding_ms: prefixPaddingMs,
    silence_duration_ms: silenceDurationMs,
  } as const;
  return {
    type: "realtime",
    output_modalities: [config.responseModalities?.[0] === "TEXT" ? "text" : "audio"],
    audio: {
      input: {
        format: PCM,
        transcription: { model: "gpt-4o-mini-transcribe", ...config.inputAudioTranscription },
        turn_detection: disabled ? null : detection,
      },
      output: { format: PCM, voice: config.speechConfig?.voiceConfig?.prebuiltVoiceConfig.voiceName },
    },
  };
}

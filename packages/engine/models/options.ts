import { suggest } from "../../core/schema/parse.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { isObject, type JsonObject, own } from "../../core/values/json.ts";
import type { Target } from "./wire/endpoint.ts";
import { camelCase } from "./wire/parts.ts";
import { type Driver, QUIRKS } from "./wire/quirks.ts";

/** The engine's own part of a request, and what would make the host keep or fetch state. Not even a profile sets these. */
const RESERVED = new Set(
  `model messages input instructions prompt tools tool_choice functions function_call response_format n
   stream stream_options store background conversation previous_response_id headers extra_headers system model_id tool_config`.split(
    /\s+/,
  ),
);

/**
 * All that a manifest may set. Manifests come from tenants and run on the operator's key, and hosts keep adding
 * parameters that cost money or reach other data, so this lists what is harmless instead of what is not.
 */
const OPEN = `temperature top_p top_k seed stop frequency_penalty presence_penalty logit_bias max_output_tokens
  reasoning_effort reasoning_summary verbosity parallel_tool_calls`.split(/\s+/);

const SYNONYMS: Record<string, string> = {
  max_tokens: "max_output_tokens",
  max_completion_tokens: "max_output_tokens",
  stop_sequences: "stop",
  text_verbosity: "verbosity",
};

const snakeCase = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/**
 * The request parameters for one provider. A plain value applies to any provider. An object is a group that applies
 * only to the provider or driver it is named after, and wins. A key of the manifest replaces the profile's, whole.
 */
export function parametersFor(
  provider: string,
  driver: Driver,
  options: { profile?: JsonObject; manifest?: JsonObject },
  reasons: boolean,
): Pick<Target, "parameters" | "omitted"> {
  const parameters: JsonObject = {};
  const merged = { ...options.profile, ...options.manifest };
  const plain = Object.keys(merged).filter((key) => !isObject(merged[key]));
  const groups = [camelCase(driver), driver, provider].filter((key) => isObject(own(merged, key)));
  for (const key of [...plain, ...groups]) {
    const entry = merged[key];
    const isTenants = own(options.manifest, key) !== undefined;
    for (const [written, value] of Object.entries(isObject(entry) ? entry : { [key]: entry })) {
      const name = own(SYNONYMS, snakeCase(written)) ?? snakeCase(written);
      if (RESERVED.has(name)) throw refusal(`Stepwell sets "${written}" itself. Remove it from the model's options.`);
      if (isTenants && !OPEN.includes(name)) {
        const fix = `Put it in a model profile in the config. ${suggest(written, OPEN.map(camelCase))}`;
        throw refusal(`A manifest cannot set the model option "${written}". ${fix}`);
      }
      parameters[name] = value;
    }
  }
  const cap = parameters.max_output_tokens;
  if (cap !== undefined && !(Number.isInteger(cap) && Number(cap) > 0))
    throw refusal('The model option "maxOutputTokens" must be a whole number above 0.');

  const { omit, omitWhenReasoning = [], maxTemperature } = QUIRKS[driver];
  const omitted = (reasons ? [...omit, ...omitWhenReasoning] : omit).filter((name) => name in parameters);
  for (const name of omitted) delete parameters[name];
  if (maxTemperature !== undefined && typeof parameters.temperature === "number")
    parameters.temperature = Math.min(parameters.temperature, maxTemperature);
  return { parameters, omitted };
}

const refusal = (message: string): StepwellError => new StepwellError("invalid", "MODEL_OPTION_INVALID", message);

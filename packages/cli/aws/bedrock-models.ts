import type { Bundles } from "../../aws/deployment.ts";
import { forEachStep } from "../../core/schema/check.ts";
import type { ModelReference } from "../../core/schema/fields.ts";
import { labelOf } from "../../core/schema/models.ts";
import { own } from "../../core/values/json.ts";
import type { ProviderConfig } from "../../engine/host/config.ts";
import type { Host } from "../../engine/host/host.ts";
/** The models of the driver `bedrock` that the config's profiles and the deployed agents name. */
export function bedrockModels(host: Host): Bundles["bedrock"] {
  const { providers, models = {} } = host.config;
  const references: (ModelReference | undefined)[] = Object.keys(models).map((ref) => ({ ref }));
  for (const manifest of Object.values(host.agents)) {
    if (manifest.function) references.push(manifest.model, manifest.fallbackModel);
    forEachStep(manifest, [], (step, _, owner) => {
      references.push(owner.messages?.context?.summarizer?.model);
      for (const { model, fallbackModel, policies } of step.type === "prompt" ? [owner, step] : [])
        references.push(model, fallbackModel, policies?.context?.summarizer?.model);
    });
  }
  const found = references.flatMap((reference) => {
    const { provider = "", model = "" } = labelOf(reference, models);
    const { driver, region, apiKey } = own(providers, provider) ?? ({ driver: provider } as ProviderConfig);
    return driver === "bedrock" && !apiKey ? { model, region } : [];
  });
  return [...new Map(found.map((one) => [JSON.stringify(one), one])).values()];
}

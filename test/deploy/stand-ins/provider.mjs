// Stands in for a Pulumi provider. It makes nothing, and adds each thing that it is asked to do to $RESOURCE_LOG.
// Usage: node provider.mjs PLATFORM PACKAGE …
import { appendFileSync } from "node:fs";
import { createRequire } from "node:module";
import { answerTo, stateOf } from "../../aws/stand-ins/resources.mjs";

const [platform, name, ...args] = process.argv.slice(2);
const fromPlatform = createRequire(`${platform}/package.json`);

async function record(action, urn, inputs) {
  const [type, name] = urn.split("$").at(-1).split("::").slice(-2);
  appendFileSync(process.env.RESOURCE_LOG, `${JSON.stringify({ action, type, name, inputs })}\n`);
  const { id, state } = stateOf({ type, name, inputs });
  return { id, outs: state };
}

const provider = {
  version: fromPlatform(`@pulumi/${name}/package.json`).version,
  create: (urn, inputs) => record("create", urn, inputs),
  update: (_id, urn, _before, inputs) => record("update", urn, inputs),
  delete: async (_id, urn, inputs) => void (await record("delete", urn, inputs)),
  invoke: async (token, inputs) => ({ outputs: answerTo({ token, inputs }) }),
};
fromPlatform("@pulumi/pulumi/provider").main(provider, args);

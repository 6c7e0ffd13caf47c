import { type Issue, invalid, messageOf } from "../core/values/errors.ts";
import type { Engine } from "../engine/host/engine.ts";
import { hostProblems } from "../engine/submit/check-host.ts";
import { tenantExists } from "../engine/tenants/tenants.ts";
import { tenantOf } from "../engine/triggers/deliveries.ts";
import { locate } from "../local/project/document.ts";
import type { Project } from "../local/project/load.ts";
import { type Io, note } from "./terminal.ts";

/** Says what keeps some agents or triggers from starting runs. The server goes on, and holds their deliveries. */
export async function reportProblems(io: Io, { host, origin }: Project, { table }: Engine): Promise<void> {
  const issues: Issue[] = hostProblems(host);
  for (const [name, trigger] of Object.entries(host.config.triggers ?? {})) {
    const tenant = tenantOf(trigger);
    if (await tenantExists(table, tenant)) continue;
    const message = `There is no tenant ${tenant}. Correct the name, or run: stepwell tenants create ${tenant}`;
    issues.push({ path: ["triggers", name, "tenant"], message });
  }
  if (!issues.length) return;
  const found = messageOf(locate(invalid("CONFIG_INVALID", issues), origin));
  note(io, `${found}\nThese start no runs until they are mended. Their deliveries are held meanwhile.`, "red");
}

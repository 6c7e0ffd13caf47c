import { forEachStep } from "../../core/schema/check.ts";
import type { Manifest } from "../../core/schema/manifest.ts";
import { formatPath, type Issue, StepwellError } from "../../core/values/errors.ts";
import { matchesPattern } from "../../core/values/paths.ts";
import type { Table } from "../host/ports.ts";
import { grantsOf, loadTenant } from "../tenants/tenants.ts";
import { connectionOf, toolsOf } from "../tools/catalog.ts";

/** Something of the host's that a request asks for. A name may be a pattern. An HTTP connection `isWhole`: it has no tools to grant. */
export type Use = { name: string; path: Issue["path"]; connection?: string; isWhole?: boolean };

/** The tools and connections that a manifest uses, under the host's names for them. */
export function usesOf(manifest: Manifest, base: Issue["path"]): Use[] {
  const uses: Use[] = [];
  const addConnections = ({ connections = [] }: Manifest, path: Issue["path"]): void => {
    for (const [at, { ref }] of connections.entries())
      uses.push({ name: ref, connection: ref, path: [...path, "connections", at] });
  };
  addConnections(manifest, base);
  forEachStep(manifest, base, (step, path, owner) => {
    if (step.type === "sub-run" && step.manifest) addConnections(step.manifest, [...path, "manifest"]);
    if (step.type === "webhook" && step.connection)
      uses.push({ name: step.connection, connection: step.connection, isWhole: true, path: [...path, "connection"] });
    for (const [at, pattern] of toolsOf(step).entries()) {
      const use = connectionOf(owner, pattern);
      const name = use ? use.ref + pattern.slice((use.alias ?? use.ref).length) : pattern;
      uses.push({
        name,
        connection: use?.ref,
        path: step.type === "tool" ? [...path, "tool"] : [...path, "tools", at],
      });
    }
  });
  return uses;
}

/** A `*` in the name is met only by one in the grant, so a pattern is granted when all that it could ever match is. */
function isGranted({ name, connection, isWhole }: Use, grant: string): boolean {
  if (connection === undefined || isWhole) return matchesPattern(grant, name);
  if (grant === connection) return true;
  return name === connection
    ? grant.startsWith("*") || grant.startsWith(`${connection}__`) || matchesPattern(grant, `${connection}__*`)
    : matchesPattern(grant, name);
}

/** What a tenant sends runs with the host's credentials, so it may use only what the host has granted it. */
export async function requireGrants(table: Table, tenant: string, uses: Use[]): Promise<void> {
  if (!uses.length) return;
  const grants = grantsOf((await loadTenant(table, tenant)).value ?? { id: tenant });
  const refused = uses.find((use) => !grants.some((grant) => isGranted(use, grant)));
  if (!refused) return;
  const { name, path } = refused;
  const message = `The tenant ${tenant} may not use "${name}" in what it sends. Use a deployed agent, or have the admin grant it: stepwell tenants grant ${tenant} TOOL...`;
  throw new StepwellError("forbidden", "TOOL_NOT_GRANTED", `${formatPath(path)}: ${message}`, {
    issues: [{ path, message }],
  });
}

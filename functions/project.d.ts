// The bundler writes this module from the user's project.
import type { Host, UserModule } from "../packages/engine/host/host.ts";

export const config: Host["config"];
export const agents: Host["agents"];
export function loadModule(): Promise<UserModule>;

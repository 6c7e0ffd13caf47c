import { startLocalBackend } from "../support/local-backend.ts";
import { hostLimits } from "./limits.ts";
import { redeployed } from "./redeployed.ts";
import { SUITES } from "./suites.ts";

for (const run of [...Object.values(SUITES), redeployed, hostLimits]) run(startLocalBackend);

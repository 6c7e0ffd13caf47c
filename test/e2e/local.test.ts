import { startLocalBackend } from "../support/local-backend.ts";
import { redeployedFunctions } from "./functions.ts";
import { hostLimits } from "./limits.ts";
import { receivables } from "./receivables.ts";
import { redeployed } from "./redeployed.ts";
import { SUITES } from "./suites.ts";

for (const run of [...Object.values(SUITES), redeployed, redeployedFunctions, receivables, hostLimits])
  run(startLocalBackend);

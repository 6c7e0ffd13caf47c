import { redeployedFunctions } from "../e2e/functions.ts";
import { hostLimits } from "../e2e/limits.ts";
import { receivables } from "../e2e/receivables.ts";
import { redeployed } from "../e2e/redeployed.ts";
import { startAwsBackend } from "./backend.ts";

redeployed(() => startAwsBackend({ sweeping: false }));
redeployedFunctions(() => startAwsBackend({ sweeping: false }));
receivables(() => startAwsBackend({ sweeping: false }));
hostLimits(() => startAwsBackend({ sweeping: false }));

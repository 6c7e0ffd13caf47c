import { consoleAssets } from "../console/assets-suite.ts";
import { conversations } from "../conversations/served.ts";
import { billing } from "./billing.ts";
import { callbacks } from "./callbacks.ts";
import { conformance } from "./conformance.ts";
import { connections } from "./connections.ts";
import { conversationCompaction, stepContext } from "./context.ts";
import { doubts } from "./doubts.ts";
import { events } from "./events.ts";
import { flow } from "./flow.ts";
import { forks } from "./forks.ts";
import { functions } from "./functions.ts";
import { budgets, contracts, outerLoop } from "./governance.ts";
import { grants, leaks } from "./leaks.ts";
import { mistakes } from "./mistakes.ts";
import { repeats } from "./repeats.ts";
import { routedTriggers } from "./routed-triggers.ts";
import { runTokens } from "./run-tokens.ts";
import { runs } from "./runs.ts";
import { schedules } from "./schedules.ts";
import { bulk, search } from "./search.ts";
import { approvalSteps, codeSteps, parallel, webhookSteps } from "./steps.ts";
import { stopReasons } from "./stop-reasons.ts";
import { subRuns } from "./sub-runs.ts";
import { tenants } from "./tenants.ts";
import { detached, skippedItems, toolSteps } from "./tool-steps.ts";
import { policy, toolApprovals, toolLoop } from "./tools.ts";
import { triggers } from "./triggers.ts";
import { signals, sleeps } from "./waits.ts";
import { wholeValues } from "./whole.ts";

/** Each takes a function that starts a back end, and calls it once. */
export const SUITES = {
  conformance,
  runs,
  events,
  approvalSteps,
  webhookSteps,
  codeSteps,
  parallel,
  subRuns,
  toolSteps,
  skippedItems,
  detached,
  sleeps,
  signals,
  schedules,
  flow,
  connections,
  routedTriggers,
  toolLoop,
  toolApprovals,
  policy,
  stepContext,
  conversationCompaction,
  budgets,
  contracts,
  outerLoop,
  stopReasons,
  doubts,
  repeats,
  forks,
  functions,
  search,
  bulk,
  runTokens,
  mistakes,
  wholeValues,
  callbacks,
  triggers,
  tenants,
  grants,
  leaks,
  billing,
  conversations,
  consoleAssets,
};

import { createAlarms } from "./alarms.ts";
import { bundleFunctions } from "./bundles.ts";
import { checkOptions, checkVpc } from "./checks.ts";
import { createDashboard } from "./dashboard.ts";
import { createDomain, domainNameOf } from "./domain.ts";
import { createFunctions, type Functions } from "./functions.ts";
import { createSockets, routeSockets } from "./live.ts";
import { createMachines } from "./machines.ts";
import type { ByFunction, Named, StepwellOptions, StepwellOutputs } from "./public.d.ts";
import { createStorage } from "./storage.ts";

/** Names and ARNs alone, since whatever `run()` returns is printed and stored. */
function byFunction(functions: Functions, pick: (one: sst.aws.Function) => Named): ByFunction {
  const present = Object.entries(functions).flatMap(([name, one]) => (one ? [[name, pick(one)] as const] : []));
  return Object.fromEntries(present.map(([key, { name, arn }]) => [key, { name, arn }])) as ByFunction;
}

export async function stepwell(options: StepwellOptions = {}): Promise<StepwellOutputs> {
  checkOptions(options);
  const [bundles] = await Promise.all([bundleFunctions(options), checkVpc(options)]);
  const storage = createStorage(options);
  const sockets = createSockets();
  const functions = createFunctions(bundles, storage, sockets, options);
  const { api, step, sweeper, gate } = functions;
  routeSockets(sockets, gate);
  const machines = createMachines(step, options);
  new sst.aws.CronV2("StepwellSweep", { schedule: "rate(1 minute)", function: sweeper.arn });
  const cdn = options.domain && createDomain(api, sockets, options);
  const watched = { functions, machines, storage };
  const topic = createAlarms(watched, options.alarmEmail);
  createDashboard(watched);
  return {
    url: cdn ? $interpolate`https://${domainNameOf(options)}/` : api.url,
    functionUrl: api.url,
    ...(cdn && { domainTarget: cdn.nodes.distribution.domainName }),
    table: storage.table.name,
    bucket: storage.bucket.name,
    alarms: topic.arn,
    functions: byFunction(functions, (one) => one),
    roles: byFunction(functions, ({ nodes }) => nodes.role),
  };
}

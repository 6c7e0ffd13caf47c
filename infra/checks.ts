import type { StepwellOptions } from "./public.d.ts";

const OPTIONS: (keyof StepwellOptions)[] = [
  "config",
  "alarmEmail",
  "permissions",
  "memoryMb",
  "apiMemoryMb",
  "stepConcurrency",
  "logRetentionDays",
  "vpc",
  "domain",
  "install",
  "copyFiles",
  "architecture",
  "restoredTable",
  "transform",
];
const TRANSFORMS = ["api", "step", "sweeper", "live", "gate", "code", "table", "bucket", "cdn", "express", "standard"];

/** Lambda keeps this much of an account's concurrency from being reserved. */
const UNRESERVED = 100;

function refuseOthers(given: object, known: string[], what: string): void {
  const unknown = Object.keys(given).find((name) => !known.includes(name));
  if (unknown) throw new Error(`stepwell() has no ${what} "${unknown}". Use one of: ${known.join(", ")}.`);
}

/** What can be known before any resource is made. SST does not check a config's types. */
export function checkOptions(options: StepwellOptions): void {
  refuseOthers(options, OPTIONS, "option");
  refuseOthers(options.transform ?? {}, TRANSFORMS, "transform");
  const [{ stepConcurrency }, quota] = [options, Number(process.env.STEPWELL_ACCOUNT_CONCURRENCY)];
  if (stepConcurrency && stepConcurrency > quota - UNRESERVED)
    throw new Error(
      `stepConcurrency is ${stepConcurrency}, but the account's Lambda concurrency quota is ${quota}, of which ${UNRESERVED} cannot be reserved. Lower or remove it, or raise the quota.`,
    );
}

const noWayOut = (what: string, fix: string): Error =>
  new Error(`${what}, so functions there could reach neither models nor Step Functions and Parameter Store. ${fix}`);

/** A function has no public address, so an internet gateway is no way out for it. */
async function hasWayOut(subnetId: string): Promise<boolean> {
  const { vpcId } = await aws.ec2.getSubnet({ id: subnetId });
  const tablesBy = async (name: string, value: string): Promise<string[]> =>
    (await aws.ec2.getRouteTables({ vpcId, filters: [{ name, values: [value] }] })).ids;
  const [routeTableId] = [
    ...(await tablesBy("association.subnet-id", subnetId)),
    ...(await tablesBy("association.main", "true")),
  ];
  const { routes } = await aws.ec2.getRouteTable({ routeTableId });
  if (routes.some(({ cidrBlock, gatewayId }) => cidrBlock === "0.0.0.0/0" && !gatewayId?.startsWith("igw-")))
    return true;
  // A network that is closed on purpose has endpoints for AWS's services.
  const { region } = await aws.getRegion();
  return aws.ec2.getVpcEndpoint({ vpcId, serviceName: `com.amazonaws.${region}.states` }).then(
    () => true,
    () => false,
  );
}

/** Ends before the VPC's own resources exist, since it waits for nothing that AWS has yet to make. */
export async function checkVpc({ vpc }: StepwellOptions): Promise<void> {
  if (vpc instanceof sst.aws.Vpc) {
    // A VPC that is only referred to has lists that AWS must be asked for, so this is not awaited.
    $util.all([vpc.nodes.natGateways, vpc.nodes.natInstances]).apply((ways) => {
      if (!ways.flat().length) throw noWayOut("The VPC has no NAT", 'Give it nat: "managed" or nat: "ec2".');
    });
    return;
  }
  const subnets = vpc && "privateSubnets" in vpc && Array.isArray(vpc.privateSubnets) ? vpc.privateSubnets : [];
  for (const subnet of subnets.filter((one) => typeof one === "string")) {
    // A deployer who may not read route tables is left to the check after the deploy.
    if (!(await hasWayOut(subnet).catch(() => true)))
      throw noWayOut(
        `The subnet ${subnet} has no route through a NAT`,
        "Use private subnets that have one, or add VPC endpoints.",
      );
  }
}

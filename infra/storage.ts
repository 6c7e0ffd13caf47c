import { DUE, LIST, PRIMARY } from "../packages/aws/schema.ts";
import { arnOf } from "./arn.ts";
import type { Named, StepwellOptions } from "./public.d.ts";
import { transformed } from "./transform.ts";

/** How far back point-in-time recovery reaches. */
const RESTORABLE_DAYS = 35;

/** A blob that a restored table refers to must still be there, also if its run has been deleted since. */
const LIFECYCLE = [
  {
    id: "code-requests",
    status: "Enabled",
    filter: { prefix: "code-requests/" },
    expiration: { days: 1 },
    noncurrentVersionExpiration: { noncurrentDays: 1 },
  },
  {
    id: "old-versions",
    status: "Enabled",
    filter: {},
    expiration: { expiredObjectDeleteMarker: true },
    noncurrentVersionExpiration: { noncurrentDays: RESTORABLE_DAYS },
  },
];

export interface Storage {
  table: Named;
  bucket: sst.aws.Bucket;
}

export function createStorage({ restoredTable, transform }: StepwellOptions): Storage {
  const production = $app.stage === "production";
  const kept = production ? { retainOnDelete: true } : {};
  const table = new sst.aws.Dynamo(
    ...transformed<sst.aws.DynamoArgs>(
      transform?.table,
      "StepwellData",
      {
        fields: {
          [PRIMARY.hash]: "string",
          [PRIMARY.range]: "string",
          [DUE.hash]: "number",
          [DUE.range]: "number",
          [LIST.hash]: "string",
          [LIST.range]: "string",
        },
        primaryIndex: { hashKey: PRIMARY.hash, rangeKey: PRIMARY.range },
        // With keys alone projected, a write that leaves an index's keys as they were costs that index nothing.
        globalIndexes: Object.fromEntries(
          [DUE, LIST].map(({ name, hash, range }) => [
            name,
            { hashKey: hash, rangeKey: range, projection: "keys-only" },
          ]),
        ),
        deletionProtection: production,
        transform: { table: { pointInTimeRecovery: { enabled: true } } },
      },
      { ...kept },
    ),
  );
  const bucket = new sst.aws.Bucket(
    ...transformed<sst.aws.BucketArgs>(
      transform?.bucket,
      "StepwellBlobs",
      {
        cors: false,
        versioning: true,
        // SST's own rules cannot speak of old versions. This one only makes it create the configuration.
        lifecycle: [{ id: "code-requests", expiresIn: "1 day" }],
        transform: { bucket: { forceDestroy: !production }, lifecycle: { rules: LIFECYCLE } },
      },
      { ...kept },
    ),
  );
  if (!restoredTable) return { table, bucket };
  return { table: { name: $util.output(restoredTable), arn: arnOf("dynamodb", `table/${restoredTable}`) }, bucket };
}

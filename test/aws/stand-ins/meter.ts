import { GetExecutionHistoryCommand, type HistoryEvent, SFNClient } from "@aws-sdk/client-sfn";
import { DUE, LIST, type Row } from "../../../packages/aws/schema.ts";
import type { Call } from "./calls.ts";
import type { Cloud } from "./cloud.ts";
import { clientConfig } from "./tools.ts";

const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

/** As DynamoDB counts: each name, each string in UTF-8, bytes as they are, and a byte for every two digits of a number, plus one. */
const sizeOf = (row: Row = {}) =>
  sum(
    Object.entries(row).map(
      ([name, { S, N, B }]) =>
        name.length +
        (N ? Math.ceil(N.length / 2) + 1 : B ? Buffer.byteLength(`${B}`, "base64") : Buffer.byteLength(S!)),
    ),
  );

/** A keys-only index is written when an entry comes or goes, and twice when one moves. */
const indexUnits = (before?: Row, after?: Row) =>
  sum(
    [DUE, LIST].map(({ hash, range }) => {
      const [old, next] = [before, after].map((row) => row?.[hash] && JSON.stringify([row[hash], row[range]]));
      return old === next ? 0 : [old, next].filter(Boolean).length;
    }),
  );

function writesOf({ operation, input }: Call): { Item?: Row; Key?: Row }[] {
  if (operation === "dynamodb:TransactWriteItems") return input.TransactItems.flatMap(Object.values);
  return /^dynamodb:(Put|Delete)Item$/.test(operation) ? [input] : [];
}

/** A write is charged by the larger of the item before and after, even when it fails, so this replays them all. */
function writeUnits(calls: Call[]) {
  const rows = new Map<string, Row | undefined>();
  const unitsOf = (call: Call) =>
    writesOf(call).map(({ Item, Key }) => {
      const { pk, sk } = Item ?? Key!;
      const key = JSON.stringify([pk, sk]);
      const before = rows.get(key);
      const units = Math.ceil(Math.max(sizeOf(before), sizeOf(Item), 1) / 1024) * (call.input.TransactItems ? 2 : 1);
      if (call.status !== 200) return units;
      rows.set(key, Item);
      return units + indexUnits(before, Item);
    });
  return calls.map((call) => sum(unitsOf(call)));
}

function readUnits({ operation, input, output }: Call) {
  if (!/^dynamodb:(GetItem|Query)$/.test(operation)) return 0;
  const bytes = sum((output?.Items ?? [output?.Item]).map(sizeOf));
  return Math.ceil(Math.max(bytes, 1) / 4096) * (input.ConsistentRead ? 1 : 0.5);
}

async function readExecution(sfn: SFNClient, { input, output }: Call) {
  const { events = [] } = await sfn.send(new GetExecutionHistoryCommand({ executionArn: output.executionArn }));
  const payloads = (event: HistoryEvent) => Object.values(event).flatMap((it) => it?.input ?? it?.output ?? []);
  const states = events.flatMap((event) => event.stateEnteredEventDetails?.name ?? []);
  const { runId, lane } = JSON.parse(input.input).hop;
  return {
    runId: runId as string,
    lane: lane as string,
    /** The states entered, in order. */
    states,
    /** Counts the start as well, as AWS's pricing examples do. */
    transitions: states.length + 1,
    ended: /^Execution(Succeeded|Failed)$/.exec(events.at(-1)?.type ?? "")?.[1],
    largestPayloadBytes: Math.max(...events.flatMap(payloads).map((text) => Buffer.byteLength(text))),
  };
}

/** Counts what the functions and machines ask of AWS from now on, in the units that AWS bills. */
export function startMeter({ gateway, moto }: Cloud) {
  const from = gateway.calls.length;
  const sfn = new SFNClient(clientConfig(moto.url));
  return async function read() {
    const written = writeUnits(gateway.calls);
    const calls = gateway.calls.slice(from).map((call, at) => ({
      ...call,
      writeUnits: written[from + at]!,
      readUnits: readUnits(call),
      itemBytes: writesOf(call).map(({ Item }) => sizeOf(Item)),
    }));
    /** By operation, such as "s3:PutObject". */
    const requests: Record<string, number> = {};
    for (const { operation } of calls) requests[operation] = (requests[operation] ?? 0) + 1;
    const starts = calls.filter(({ operation, status }) => operation === "states:StartExecution" && status === 200);
    const distinct = new Map(starts.map((call) => [call.output.executionArn, call]));
    return {
      calls,
      requests,
      writeUnits: sum(calls.map((call) => call.writeUnits)),
      readUnits: sum(calls.map((call) => call.readUnits)),
      executions: await Promise.all([...distinct.values()].map((call) => readExecution(sfn, call))),
    };
  };
}

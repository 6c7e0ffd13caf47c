import {
  DeleteItemCommand,
  DynamoDBClient,
  type DynamoDBClientConfig,
  GetItemCommand,
  PutItemCommand,
  QueryCommand,
  type QueryCommandInput,
  type TransactWriteItem,
  TransactWriteItemsCommand,
} from "@aws-sdk/client-dynamodb";
import type { Range, Table, Write } from "../engine/host/ports.ts";
import { checkWrites } from "../engine/store/write-limits.ts";
import { timeouts } from "./client.ts";
import {
  DUE,
  DUE_SHARDS,
  type Index,
  keyRow,
  LIST,
  number,
  PRIMARY,
  type Row,
  text,
  toItem,
  toKey,
  toRow,
} from "./schema.ts";
import { storeError, wroteNothing } from "./table-errors.ts";

type Query = Omit<QueryCommandInput, "TableName">;
type Condition = { ConditionExpression?: string; ExpressionAttributeValues?: Row };

export function dynamoTable(TableName: string, config: DynamoDBClientConfig = {}): Table {
  const client = new DynamoDBClient({ ...timeouts(10_000), ...config });
  const fail = (error: unknown): never => {
    throw storeError(error);
  };

  // A page ends at 1 MB, and may be empty though more follows.
  async function pages(query: Query, limit: number): Promise<Row[]> {
    let rows: Row[] = [];
    let from: Row | undefined;
    while (rows.length < limit) {
      const Limit = Math.min(limit - rows.length, 10_000);
      const page = await client
        .send(new QueryCommand({ ...query, TableName, Limit, ExclusiveStartKey: from }))
        .catch(fail);
      rows = rows.concat(page.Items ?? []);
      from = page.LastEvaluatedKey;
      if (!from) break;
    }
    return rows;
  }

  const within = async (index: Index, range: Range): Promise<Row[]> =>
    isEmpty(range) ? [] : pages(rangeQuery(index, range), range.limit);

  function action(write: Write): TransactWriteItem {
    const common = { TableName, ...condition(write.ifVersion) };
    return "put" in write
      ? { Put: { ...common, Item: toRow(write.put) } }
      : { Delete: { ...common, Key: keyRow(write.delete) } };
  }

  // A transaction costs twice the write units, so a lone write goes without one.
  async function send(actions: TransactWriteItem[]): Promise<void> {
    const [first] = actions;
    if (actions.length > 1) await client.send(new TransactWriteItemsCommand({ TransactItems: actions }));
    else if (first?.Put) await client.send(new PutItemCommand(first.Put));
    else if (first?.Delete) await client.send(new DeleteItemCommand(first.Delete));
  }

  return {
    async get(key) {
      const { Item } = await client
        .send(new GetItemCommand({ TableName, Key: keyRow(key), ConsistentRead: true }))
        .catch(fail);
      return Item && toItem(Item);
    },

    query: async (range) => (await within(PRIMARY, range)).map(toItem),

    async write(writes) {
      checkWrites(writes);
      try {
        await send(writes.map(action));
        return true;
      } catch (error) {
        return wroteNothing(error) ? false : fail(error);
      }
    },

    async due(now, limit) {
      const shards = await Promise.all(
        Array.from({ length: DUE_SHARDS }, (_, shard) => pages(dueQuery(shard, now), limit)),
      );
      return shards
        .flat()
        .sort((a, b) => number(a, DUE.range) - number(b, DUE.range))
        .slice(0, limit)
        .map((row) => toKey(row));
    },

    list: async (range) =>
      (await within(LIST, range)).map((row) => ({ key: toKey(row), position: text(row, LIST.range) })),
  };
}

function condition(ifVersion: number | undefined): Condition {
  if (ifVersion === undefined) return {};
  if (ifVersion === 0) return { ConditionExpression: "attribute_not_exists(pk)" };
  return { ConditionExpression: "v = :v", ExpressionAttributeValues: { ":v": { N: String(ifVersion) } } };
}

// DynamoDB refuses an empty bound, and bounds in the wrong order, rather than finding nothing.
const isEmpty = ({ from = "", to }: Range): boolean =>
  to !== undefined && (to === "" || Buffer.compare(Buffer.from(from), Buffer.from(to)) > 0);

function rangeQuery(index: Index, { pk, from, to, reverse }: Range): Query {
  const bounds = from && to ? "BETWEEN :from AND :to" : from ? ">= :from" : to && "<= :to";
  return {
    IndexName: index.name,
    ConsistentRead: index === PRIMARY,
    ScanIndexForward: !reverse,
    KeyConditionExpression: `${index.hash} = :pk${bounds ? ` AND ${index.range} ${bounds}` : ""}`,
    ExpressionAttributeValues: {
      ":pk": { S: pk },
      ...(from && { ":from": { S: from } }),
      ...(to && { ":to": { S: to } }),
    },
  };
}

const dueQuery = (shard: number, now: number): Query => ({
  IndexName: DUE.name,
  KeyConditionExpression: `${DUE.hash} = :shard AND ${DUE.range} <= :now`,
  ExpressionAttributeValues: { ":shard": { N: String(shard) }, ":now": { N: String(now) } },
});

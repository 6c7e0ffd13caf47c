// What moto never answers. The contract itself runs against moto, in test/aws.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { describe, expect, it, onTestFinished } from "vitest";
import { DUE_SHARDS, toItem, toRow } from "./schema.ts";
import { dynamoTable } from "./table.ts";

const item = (sk: string) => ({ pk: "p", sk, data: "{}", version: 2 });
const one = [{ put: item("a"), ifVersion: 1 }];
const two = [...one, { put: item("b") }];

const HANG_UP = null;
const refusal = (name: string, more = {}) => ({ __type: `com.amazonaws.dynamodb.v20120810#${name}`, ...more });
const cancelled = (...codes: string[]) =>
  refusal("TransactionCanceledException", { CancellationReasons: codes.map((Code) => ({ Code })) });

async function scripted(...replies: any[]) {
  const requests: any[] = [];
  const server = createServer(async (request, response) => {
    requests.push({
      operation: String(request.headers["x-amz-target"]).split(".")[1],
      ...((await json(request)) as object),
    });
    const reply = replies.length > 1 ? replies.shift() : replies[0];
    if (reply === HANG_UP) response.destroy();
    else response.writeHead(reply.__type ? 400 : 200).end(JSON.stringify(reply));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const endpoint = `http://127.0.0.1:${(server.address() as any).port}`;
  return { requests, table: dynamoTable("table", { endpoint, maxAttempts: replies.length }) };
}

describe("the DynamoDB table", () => {
  it("uses a transaction only for several writes", async () => {
    const { table, requests } = await scripted({});
    for (const writes of [[], one, [{ delete: item("a") }], two]) await table.write(writes);
    expect(requests.map(({ operation }) => operation)).toEqual(["PutItem", "DeleteItem", "TransactWriteItems"]);
  });

  it.each([
    ["a failed condition", one, refusal("ConditionalCheckFailedException")],
    ["a put that meets a transaction", one, refusal("TransactionConflictException")],
    ["a failed condition in a transaction", two, cancelled("ConditionalCheckFailed", "None")],
    ["overlapping transactions", two, cancelled("None", "TransactionConflict")],
  ])("answers false for %s", async (_, writes, reply) => {
    expect(await (await scripted(reply)).table.write(writes)).toBe(false);
  });

  it.each([
    ["STORE_THROTTLED", "unavailable", one, refusal("ProvisionedThroughputExceededException")],
    ["STORE_THROTTLED", "unavailable", two, cancelled("ThrottlingError", "None")],
    ["STORE_UNAVAILABLE", "unavailable", two, refusal("TransactionInProgressException")],
    ["STORE_UNAVAILABLE", "unavailable", one, HANG_UP],
    ["STORE_REJECTED", "invalid", one, refusal("ValidationException")],
    ["STORE_REJECTED", "invalid", two, cancelled("ConditionalCheckFailed", "ValidationError")],
  ])("throws %s, of kind %s (%#)", async (code, kind, writes, reply) => {
    await expect((await scripted(reply)).table.write(writes)).rejects.toMatchObject({ code, kind });
  });

  it.each([
    ["put", one, refusal("ConditionalCheckFailedException")],
    ["transaction", two, cancelled("ConditionalCheckFailed", "None")],
  ])("does not say that nothing was written when a %s is refused after a lost reply", async (_, writes, reply) => {
    const { table } = await scripted(HANG_UP, reply);
    await expect(table.write(writes)).rejects.toMatchObject({ code: "WRITE_UNCERTAIN", retryable: true });
  });

  it("reads consistently, and on past an empty page", async () => {
    const LastEvaluatedKey = { pk: { S: "p" }, sk: { S: "a" } };
    const { table, requests } = await scripted({ Items: [], LastEvaluatedKey }, { Items: [toRow(item("b"))] });
    expect(await table.query({ pk: "p", limit: 5 })).toEqual([item("b")]);
    await table.get(item("b"));
    expect(requests[1].ExclusiveStartKey).toEqual(LastEvaluatedKey);
    expect(requests.map(({ ConsistentRead }) => ConsistentRead)).toEqual([true, true, true]);
  });

  it("stores an item in the layout that deployed tables already hold", () => {
    expect(toRow({ ...item("a"), dueAt: 5, listed: { pk: "runs", sk: "1" } })).toMatchInlineSnapshot(`
      {
        "d": {
          "S": "{}",
        },
        "dp": {
          "N": "13",
        },
        "ds": {
          "N": "5",
        },
        "lp": {
          "S": "runs",
        },
        "ls": {
          "S": "1",
        },
        "pk": {
          "S": "p",
        },
        "sk": {
          "S": "a",
        },
        "v": {
          "N": "2",
        },
      }
    `);
  });

  it("stores a long text deflated, and reads one that is stored as it is", () => {
    const long = { ...item("a"), data: JSON.stringify("é😀".repeat(5000)) };
    expect(toRow(long).d?.B?.length).toBeLessThan(200);
    expect([toItem(toRow(long)), toItem({ ...toRow(long), d: { S: long.data } })]).toEqual([long, long]);
  });

  it("spreads due items over every shard, each staying in its own", () => {
    const shardOf = (n: number, dueAt: number) => toRow({ ...item("run"), pk: `run${n}`, dueAt }).dp?.N;
    const shards = Array.from({ length: 200 }, (_, n) => shardOf(n, 1));
    expect(new Set(shards).size).toBe(DUE_SHARDS);
    expect(shards.map((_, n) => shardOf(n, 2))).toEqual(shards);
  });
});

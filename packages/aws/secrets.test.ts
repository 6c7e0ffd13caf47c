import { SSMClient } from "@aws-sdk/client-ssm";
import { expect, test } from "vitest";
import { Timeline } from "../../test/simulation/timeline.ts";
import { readKey, waitOutThrottling } from "./secrets.ts";

test("500 cold starts at once all get their secrets from a store that serves 40 reads a second", async () => {
  const timeline = new Timeline();
  const clock: any = { now: () => timeline.now, sleep: (ms) => timeline.sleep(Math.ceil(ms)) };
  const served = new Map<number, number>();
  const client = waitOutThrottling(new SSMClient({}), clock);
  const store = () => async () => {
    const second = Math.floor(timeline.now / 1000);
    if (served.set(second, (served.get(second) ?? 0) + 1).get(second) > 40)
      throw Object.assign(new Error("Rate exceeded"), { name: "ThrottlingException" });
    return { output: { Parameter: { Value: "key" } } } as any;
  };
  client.middlewareStack.add(store, { step: "initialize", priority: "low" });

  // The API function makes three reads.
  const reads = Promise.all(Array.from({ length: 1500 }, () => readKey(client, "name")));
  await new Promise(setImmediate);
  await timeline.run(() => false);
  expect(new Set(await reads)).toEqual(new Set(["key"]));
});

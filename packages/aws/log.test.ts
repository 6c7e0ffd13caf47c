import { expect, onTestFinished, test, vi } from "vitest";
import { reportQueues } from "./log.ts";

test("the keys of one agent, and the tenants of one provider, share a metric", () => {
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const queue = (seconds, more) => ({
    tenant: "default",
    length: 2,
    oldestAt: new Date(seconds * 1000).toISOString(),
    ...more,
  });
  const queues = [
    queue(1, { kind: "concurrency", agent: "triage", key: "a" }),
    queue(4, { kind: "concurrency", agent: "triage", key: "b" }),
    queue(5, { kind: "provider", provider: "openai" }),
    queue(3, { kind: "provider", provider: "openai", tenant: "acme" }),
  ];
  reportQueues("table", queues, 10_000);
  expect(write.mock.calls.map(([line]) => JSON.parse(line as string))).toMatchObject([
    { Queue: "concurrency triage", QueueLength: 4, OldestWaiter: 9000 },
    { Queue: "provider openai", QueueLength: 4, OldestWaiter: 7000 },
  ]);
});

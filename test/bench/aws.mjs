import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { folder, here, median } from "./processes.mjs";

/** List prices in us-east-1, in dollars for a million. */
const PRICE = { transition: 25, express: 1, invocation: 0.2, write: 0.625, read: 0.125, put: 5, get: 0.4 };
const GB_SECOND = { express: 16.67, lambdaArm: 13.3334 };
/** Lambda logs about 350 bytes of its own for each invocation, at $0.50 a GB. */
const LOG_LINES = 0.175;
/** Lambda durable functions: an operation, and a KB that is written. An execution's start and each step are one each. */
const DURABLE = { operation: 8, kilobyte: 0.25 };

/** Stand-ins cannot time these, so they are assumed: an invocation's own work, and each request that it makes to AWS. */
const SECONDS = { call: 5, invocation: 0.02, request: 0.01 };

/** A driver begins calls for the first 145 s of its life. */
const CALLS_A_DRIVER = Math.floor(145 / SECONDS.call) + 1;

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
const sum = (object) => Object.values(object).reduce((total, value) => total + value, 0);
const plus = (a, b, sign = 1) => mapValues(a, (value, unit) => value + sign * (b[unit] ?? 0));
const less = (a, b) => plus(a, b, -1);
const perCall = ({ modelCalls, counts }) => mapValues(counts, (count) => count / modelCalls);

const secondsIn = (name, counts) =>
  counts[`${name}Waiting`] +
  counts[`${name}Invocations`] * SECONDS.invocation +
  counts[`${name}Requests`] * SECONDS.request;

/** Dollars for a million model calls, by what they are paid for. */
const billOf = (counts, memoryMb) => ({
  "Step function": secondsIn("step", counts) * (memoryMb.step / 1024) * GB_SECOND.lambdaArm,
  "API function": secondsIn("api", counts) * (memoryMb.api / 1024) * GB_SECOND.lambdaArm,
  "Step Functions":
    counts.express * PRICE.express +
    counts.transition * PRICE.transition +
    secondsIn("step", counts) * (64 / 1024) * GB_SECOND.express,
  "DynamoDB, S3": ["write", "read", "put", "get"].reduce((total, unit) => total + counts[unit] * PRICE[unit], 0),
  "Invocations, logs": (counts.stepInvocations + counts.apiInvocations) * (PRICE.invocation + LOG_LINES),
});

/** The same work from its price list alone, at the same memory. `share` is a call's part of an invocation. */
function durableBill({ operations, share = 1, invocations = 0 }, { step }) {
  const seconds = SECONDS.call * share + operations * SECONDS.request + invocations * SECONDS.invocation;
  const requests = operations * (DURABLE.operation + DURABLE.kilobyte) + invocations * (PRICE.invocation + LOG_LINES);
  return seconds * (step / 1024) * GB_SECOND.lambdaArm + requests;
}

function measure(only = []) {
  const file = `${folder()}/figures.json`;
  const vitest = [here("../../node_modules/vitest/vitest.mjs"), "run", "--config", here("vitest.config.ts"), ...only];
  execFileSync(process.execPath, vitest, { env: { ...process.env, BENCH_FIGURES: file }, stdio: ["ignore", 2, 2] });
  return JSON.parse(fs.readFileSync(file, "utf8"));
}

/** Long runs are counted with instant calls. What a call's 5 s add is the difference between two short runs. */
function workloadsOf(measured) {
  const of = (name) => perCall(measured[name]);
  const lasting = plus(
    less(of("slow"), of("fast")),
    mapValues({ express: 1, stepInvocations: 1, write: 4 }, (n) => n / CALLS_A_DRIVER),
  );
  const plain = plus(of("plain"), lasting);
  return {
    dollarsPlain: {
      title: "A 100-step chain",
      counts: plain,
      atMost: 45,
      durable: { operations: 1.01, invocations: 0.01 },
    },
    dollarsOneStep: {
      title: "One-step runs",
      counts: of("oneStep"),
      atMost: 60,
      durable: { operations: 2, invocations: 1 },
    },
    dollarsWatched: {
      title: "Streamed, with one reader",
      counts: plus(plain, less(of("watched"), of("slow"))),
      atMost: 95,
    },
    dollarsFanOut8: {
      title: "Eight branches at once",
      counts: of("fanOut8"),
      atMost: 20,
      durable: { operations: 2.06, share: 1 / 8, invocations: 0.03 },
    },
    dollarsLongTimeout: {
      title: "A tool loop, with a time-out of 300 s",
      counts: plus(of("toolLoop"), lasting),
      atMost: 100,
      durable: { operations: 2, invocations: 0.05 },
    },
  };
}

const round = (value) => Number(value.toFixed(2));

export function awsFigures() {
  const measured = measure(["-t", "requests"]);
  const dollars = mapValues(workloadsOf(measured), ({ counts }) => round(sum(billOf(counts, measured.memoryMb))));
  return { ...dollars, fanOut64WriteUnits: round(perCall(measured.fanOut64).write) };
}

export async function aws(_, report) {
  const measured = measure();
  const { memoryMb, bundle, peaks } = measured;
  const workloads = Object.values(workloadsOf(measured));
  const fixed = (numbers) => numbers.map((n) => n?.toFixed(2) ?? "");
  report.table(
    [
      "A million 5-second model calls, $",
      ...Object.keys(billOf(workloads[0].counts, memoryMb)),
      "All in",
      "Lambda durable functions",
    ],
    workloads.map(({ title, counts, durable }) => {
      const bill = billOf(counts, memoryMb);
      return [title, ...fixed([...Object.values(bill), sum(bill), durable && durableBill(durable, memoryMb)])];
    }),
  );
  const callback = less(perCall(measured.called), perCall(measured.slow));
  const rows = [
    ...workloads,
    { title: "64 branches at once", counts: perCall(measured.fanOut64) },
    { title: "Added by a callback", counts: callback },
  ];
  report.table(
    ["For each model call", "Step invocations", "Transactions", "Write units", "Read units", "Express starts"],
    rows.map(({ title, counts }) => [
      title,
      ...fixed(["stepInvocations", "transactions", "write", "read", "express"].map((unit) => counts[unit])),
    ]),
  );
  console.log(`A callback for each call adds $${sum(billOf(callback, memoryMb)).toFixed(2)}.\n`);
  report.table(
    ["Peak MB resident", "Step function", "API function"],
    Object.entries(peaks).map(([title, { step, api }]) => [title, step.toFixed(0), api.toFixed(0)]),
  );

  for (const { title, counts, atMost } of workloads)
    report.target(`Dollars: ${title}`, sum(billOf(counts, memoryMb)), { atMost });
  report.target("Write units a step, at a fan-out of 64", perCall(measured.fanOut64).write, { atMost: 20 });
  // What the 80 further steps of the longer run added, which leaves out the cost of starting and ending a run.
  const further = mapValues(less(measured.plain.counts, measured.short.counts), (count) => count / 80);
  report.target("Invocations a further model step", further.stepInvocations, { atMost: 1 });
  report.target("Transactions a further model step", further.transactions, { atMost: 1 });
  const { write, read } = perCall(measured.plain);
  report.target("Write units a step of the chain, against those of 0.1.0", write, { atMost: 8.39 });
  report.target("Read units a step of the chain, against those of 0.1.0", read, { atMost: 0.07 });
  for (const name of ["step", "api"])
    report.target(`Peak MB of the ${name} function`, Math.max(...Object.values(peaks).map((peak) => peak[name])), {
      atMost: memoryMb[name],
    });
  report.target("MB that a model step loads", bundle.bytes / 1e6, { atMost: 1.5 });
  report.target("Load time over that of openai, zod and the DynamoDB client alone", median(bundle.loadRatios), {
    atMost: 1.3,
  });
}

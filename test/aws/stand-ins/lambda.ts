import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import type { Resource } from "./graph.ts";
import { listen } from "./listen.ts";
import { LAMBDA_NODE, RUNTIME_CLIENT } from "./tools.ts";

export interface Answer {
  failed: boolean;
  /** Arrives as the function writes it. */
  body: AsyncIterable<Buffer>;
}

const MAX_PAYLOAD_BYTES = 6 * 1024 * 1024;

const failure = (errorType: string, errorMessage: string): Answer => ({
  failed: true,
  body: new PassThrough().end(JSON.stringify({ errorType, errorMessage })),
});

/** One execution environment: AWS's runtime client in a process, and the Runtime API that it polls. */
async function startInstance({ arn, inputs }: Resource, folder: string, env: object, log: (text: string) => void) {
  let poll: ServerResponse | undefined;
  let job: { event: Buffer; sent: boolean; answer(answer: Answer): void; timer: NodeJS.Timeout } | undefined;
  let streaming: PassThrough | undefined;
  const instance = { state: "busy" as "busy" | "idle" | "gone", invoke, kill, peakMb };

  /** The most that the process has had resident. */
  function peakMb() {
    return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1]) / 1024;
  }

  let onEnd = () => {};

  function invoke(event: Buffer, ended: () => void) {
    instance.state = "busy";
    onEnd = ended;
    return new Promise<Answer>((answer) => {
      const timer = setTimeout(() => kill(failure("Sandbox.Timedout", "Task timed out")), inputs.timeout * 1000);
      job = { event, sent: false, answer, timer };
      child.kill("SIGCONT");
      deliver();
    });
  }

  function deliver() {
    if (!poll || !job || job.sent) return;
    job.sent = true;
    poll.writeHead(200, {
      "content-type": "application/json",
      "lambda-runtime-aws-request-id": randomUUID(),
      "lambda-runtime-deadline-ms": Date.now() + inputs.timeout * 1000,
      "lambda-runtime-invoked-function-arn": arn,
    });
    poll.end(job.event);
    poll = undefined;
  }

  // As on Lambda, nothing runs between invocations: work that a handler leaves behind does not get done.
  function freeze() {
    clearTimeout(job?.timer);
    child.kill("SIGSTOP");
    onEnd();
    instance.state = "idle";
    const finished = job;
    job = undefined;
    return finished;
  }

  function kill(answer = failure("Runtime.ExitError", "Runtime exited")) {
    instance.state = "gone";
    child.kill("SIGKILL");
    api.stop();
    clearTimeout(job?.timer);
    job?.answer(answer);
    streaming?.end();
  }

  let buffered: Answer | undefined;
  const api = await listen(async (request, response) => {
    if (request.url!.endsWith("/next")) {
      poll = response;
      if (!job?.sent) return deliver();
      const finished = freeze();
      if (buffered) finished?.answer(buffered);
      streaming?.end();
      buffered = streaming = undefined;
      return;
    }
    if (request.headers["lambda-runtime-function-response-mode"] === "streaming") {
      streaming = new PassThrough();
      job?.answer({ failed: false, body: streaming });
      for await (const chunk of request) streaming.write(chunk);
    } else {
      const body = await buffer(request);
      buffered =
        body.length > MAX_PAYLOAD_BYTES
          ? failure("Function.ResponseSizeTooLarge", "Response payload size exceeded maximum allowed payload size")
          : { failed: request.url!.endsWith("/error"), body: new PassThrough().end(body) };
    }
    response.writeHead(202).end("{}");
  });

  // As the bootstrap of Lambda's Node runtimes divides the memory.
  const young = Math.floor(inputs.memorySize / 10);
  const heap = [`--max-semi-space-size=${Math.floor(young / 2)}`, `--max-old-space-size=${inputs.memorySize - young}`];
  const child = spawn(LAMBDA_NODE, [...heap, RUNTIME_CLIENT, inputs.handler], {
    cwd: folder,
    stdio: ["ignore", "pipe", "pipe"],
    env: {
      ...inputs.environment?.variables,
      ...env,
      _HANDLER: inputs.handler,
      LAMBDA_TASK_ROOT: folder,
      AWS_LAMBDA_RUNTIME_API: `127.0.0.1:${api.port}`,
      AWS_LAMBDA_FUNCTION_NAME: inputs.name,
      AWS_LAMBDA_FUNCTION_VERSION: "$LATEST",
      AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(inputs.memorySize),
      AWS_LAMBDA_LOG_GROUP_NAME: "group",
      AWS_LAMBDA_LOG_STREAM_NAME: "stream",
    },
  });
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", log);
  child.on("exit", () => kill(buffered));
  return instance;
}

/** A function as Lambda runs it: an invocation takes an idle instance, or starts one. */
export function createFunction(resource: Resource, folder: string, env: object) {
  let instances: Awaited<ReturnType<typeof startInstance>>[] = [];
  const outdated: typeof instances = [];
  let stopped = false;
  const lambda = {
    resource,
    log: "",
    /** Of each invocation that has ended, without its cold start. */
    durationsMs: [] as number[],
    peakMb: () => Math.max(0, ...instances.filter(({ state }) => state !== "gone").map((one) => one.peakMb())),
    async invoke(event: Buffer): Promise<Answer> {
      if (event.length > MAX_PAYLOAD_BYTES) return failure("RequestTooLargeException", "The payload is over 6 MB");
      let instance = instances.find(({ state }) => state === "idle");
      if (!instance) {
        instance = await startInstance(resource, folder, env, (text) => (lambda.log += text));
        instances = [...instances.filter(({ state }) => state !== "gone"), instance];
      }
      const began = performance.now();
      const answer = instance.invoke(event, () => lambda.durationsMs.push(performance.now() - began));
      if (stopped) instance.kill();
      return answer;
    },
    /** Later invocations run the code in `next`. Those under way finish on the old code. */
    update(next: string) {
      folder = next;
      for (const instance of instances.splice(0)) instance.state === "idle" ? instance.kill() : outdated.push(instance);
    },
    /** Kills every instance, busy or not. */
    kill() {
      for (const instance of [...instances, ...outdated]) instance.kill();
    },
    stop() {
      stopped = true;
      lambda.kill();
    },
  };
  return lambda;
}

export type LambdaFunction = ReturnType<typeof createFunction>;

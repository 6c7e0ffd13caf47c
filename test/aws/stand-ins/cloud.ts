import { randomUUID } from "node:crypto";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { SSMClient } from "@aws-sdk/client-ssm";
import type { Bundles } from "../../../packages/aws/deployment.ts";
import { bundleFunctions } from "../../../packages/cli/aws/bundle.ts";
import { planSecrets, storeSecrets } from "../../../packages/cli/aws/store-secrets.ts";
import type { Project } from "../../../packages/local/project/load.ts";
import type { Call } from "./calls.ts";
import { serveFunctionUrl } from "./function-url.ts";
import { awsError, forward, type Reply, startGateway } from "./gateway.ts";
import { all, functionOf, type Graph } from "./graph.ts";
import { permits, statementsOf } from "./iam.ts";
import { createFunction, type LambdaFunction } from "./lambda.ts";
import { startMoto } from "./moto.ts";
import { provision } from "./provision.ts";
import { startSockets } from "./sockets.ts";
import { awsEnv, clientConfig } from "./tools.ts";

/** The access key that moto's state machines sign with. */
export const MACHINE = "ak";

/** A deployment of `graph`, with `secrets` stored as `stepwell deploy` stores them. */
export async function startCloud(
  graph: Graph,
  secrets: Record<string, string> = {},
  adminKey = `admin-${randomUUID()}`,
) {
  const functions: Record<string, LambdaFunction> = {};
  /** Calls that the caller's role does not allow. They were refused. */
  const denied: Call[] = [];

  const roleOf = (caller: string): string =>
    caller === MACHINE ? all(graph, "sfn/stateMachine")[0]!.inputs.roleArn : functions[caller]!.resource.inputs.role;

  async function invoke(arn: string, event: Buffer): Promise<Reply> {
    const answer = await Object.values(functions)
      .find(({ resource }) => resource.arn === arn)!
      .invoke(event);
    const headers = {
      "content-type": "application/json",
      ...(answer.failed && { "x-amz-function-error": "Unhandled" }),
    };
    return { status: 200, headers, body: await buffer(answer.body) };
  }

  const gateway = await startGateway(async (call, request, body) => {
    // Whoever deploys may do anything.
    if (call.caller === "test") return forward(moto.url, request, body);
    const statements = statementsOf(graph, roleOf(call.caller));
    if (!call.needs.every((need) => permits(statements, need))) {
      denied.push(call);
      return awsError("AccessDeniedException", {}, 403);
    }
    if (call.operation.startsWith("execute-api:")) return sockets.manage(call, body);
    if (request.headers["x-amz-invocation-type"] === "Event") {
      void invoke(call.needs[0]!.resource, body);
      return { status: 202, body: "" };
    }
    return call.operation === "lambda:Invoke"
      ? invoke(call.needs[0]!.resource, body)
      : forward(moto.url, request, body);
  });
  const sockets = await startSockets(() => functions.gate!);
  const moto = await startMoto(gateway.port);
  await provision(graph, moto.url);

  const ssm = new SSMClient(clientConfig(moto.url));
  const root = functionOf(graph, "Api").inputs.environment.variables.STEPWELL_SECRETS;
  const wanted = { required: [], optional: Object.keys(secrets), replaceable: [] };
  await storeSecrets(ssm, await planSecrets(ssm, root, { ...secrets, STEPWELL_ADMIN_KEY: adminKey }, wanted));

  // Away from the repository, so that a bundle cannot lean on its node_modules.
  const tasks = mkdtempSync(join(tmpdir(), "stepwell-functions-"));
  for (const resource of all(graph, "lambda/function")) {
    const name = resource.name.replace(/^Stepwell|Function$/g, "").toLowerCase();
    cpSync(graph.bundles[resource.name]!, join(tasks, name), { recursive: true });
    // On AWS one address takes both clients' sockets and the functions' calls about them. Here they are two servers.
    const { STEPWELL_LIVE_URL: live } = resource.inputs.environment?.variables ?? {};
    const local = live && { STEPWELL_LIVE_URL: (name === "api" ? sockets.url : gateway.url) + new URL(live).pathname };
    functions[name] = createFunction(resource, join(tasks, name), { ...awsEnv(gateway.url, name), ...local });
  }
  const front = await serveFunctionUrl(functions.api!);

  /** Does what the schedule does each minute. */
  async function sweep() {
    const { arn, input } = all(graph, "scheduler/schedule")[0]!.inputs.target;
    const reply = await invoke(arn, Buffer.from(input));
    if (reply.headers?.["x-amz-function-error"]) throw new Error(`The sweeper failed: ${reply.body}`);
  }

  const built = new Map<string, Bundles>();

  /** Replaces the code of the functions that serve runs, as a deploy that changes no resource does. */
  async function redeploy(project: Project) {
    const key = JSON.stringify([project.modulePath, project.host.config, project.host.agents]);
    const bundles = built.get(key) ?? (await bundleFunctions(project, join(tasks, randomUUID())));
    built.set(key, bundles);
    for (const name of ["api", "step", "sweeper"] as const) functions[name]!.update(bundles[name]);
  }

  function stop() {
    for (const part of [front, sockets, moto, gateway, ...Object.values(functions)]) part.stop();
    rmSync(tasks, { recursive: true, force: true });
    if (denied.length)
      throw new Error(`IAM refused: ${JSON.stringify(denied.map(({ caller, needs }) => [caller, needs]))}`);
  }

  return { url: front.url, adminKey, graph, functions, gateway, sockets, moto, denied, sweep, redeploy, stop };
}

export type Cloud = Awaited<ReturnType<typeof startCloud>>;

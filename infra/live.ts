import { createHash } from "node:crypto";
import { LIVE_STAGE as STAGE } from "../packages/aws/deployment.ts";
import { arnOf } from "./arn.ts";
import type { Permission } from "./public.js";

const ROUTES = { Connect: "$connect", Frame: "$default", Disconnect: "$disconnect" };

/** What the functions must know of the WebSocket API before they exist. */
export interface Sockets {
  api: aws.apigatewayv2.Api;
  url: $util.Output<string>;
  /** The holder invokes itself to hand over. A fixed name is what breaks that cycle. */
  holderName: string;
  /** Posting to connections, ending them, and starting a holder. */
  permissions: Permission[];
}

// SST's own component also sets the logging role of every API in the account.
export function createSockets(): Sockets {
  const api = new aws.apigatewayv2.Api("StepwellSockets", {
    protocolType: "WEBSOCKET",
    // A frame is not JSON, so each one takes the route $default.
    routeSelectionExpression: "$request.body.action",
  });
  const whose = `${$app.name}-${$app.stage}`;
  // A function's name has at most 64 characters.
  const holderName = `${whose.slice(0, 40)}-stepwell-live-${createHash("sha256").update(whose).digest("hex").slice(0, 8)}`;
  const connections = ["POST", "DELETE"].map(
    (method) => $interpolate`${api.executionArn}/${STAGE}/${method}/@connections/*`,
  );
  return {
    api,
    url: $interpolate`${api.apiEndpoint}/${STAGE}`,
    holderName,
    permissions: [
      { actions: ["execute-api:ManageConnections"], resources: connections },
      { actions: ["lambda:InvokeFunction"], resources: [arnOf("lambda", `function:${holderName}`)] },
    ],
  };
}

/** The gate checks the API key itself on $connect, and API Gateway refuses a connection that it answers with an error. */
export function routeSockets({ api }: Sockets, gate: sst.aws.Function): void {
  const permission = new aws.lambda.Permission("StepwellSocketsPermission", {
    action: "lambda:InvokeFunction",
    function: gate.name,
    principal: "apigateway.amazonaws.com",
    sourceArn: $interpolate`${api.executionArn}/*`,
  });
  const integration = new aws.apigatewayv2.Integration(
    "StepwellSocketsIntegration",
    { apiId: api.id, integrationType: "AWS_PROXY", integrationUri: gate.nodes.function.invokeArn },
    { dependsOn: [permission] },
  );
  const target = $interpolate`integrations/${integration.id}`;
  const routes = Object.entries(ROUTES).map(
    ([name, routeKey]) => new aws.apigatewayv2.Route(`StepwellSockets${name}`, { apiId: api.id, routeKey, target }),
  );
  new aws.apigatewayv2.Stage(
    "StepwellSocketsStage",
    { apiId: api.id, name: STAGE, autoDeploy: true },
    { dependsOn: routes },
  );
}

import {
  ApiGatewayManagementApiClient,
  DeleteConnectionCommand,
  GoneException,
  PostToConnectionCommand,
} from "@aws-sdk/client-apigatewaymanagementapi";
import { InvokeCommand, LambdaClient } from "@aws-sdk/client-lambda";
import type { APIGatewayProxyWebsocketEventV2 } from "aws-lambda";
import { StepwellError } from "../core/values/errors.ts";
import { type GateEvent, type GatePorts, type Gateway, passGate } from "../engine/live/gate.ts";
import { timeouts } from "./client.ts";

async function unlessGone(call: Promise<unknown>): Promise<boolean> {
  try {
    await call;
    return true;
  } catch (error) {
    if (error instanceof GoneException) return false;
    throw error;
  }
}

/** A WebSocket API, by its stage's URL, and the function that holds its conversations. */
export function apiGateway(url: string, holder: string): Gateway {
  const endpoint = url.replace(/^ws/, "http");
  // A post that is repeated does no harm, since a client skips a frame whose number it has seen.
  const sockets = new ApiGatewayManagementApiClient({ ...timeouts(5_000), endpoint });
  const lambda = new LambdaClient(timeouts(5_000));
  return {
    post: (ConnectionId, frame) =>
      unlessGone(sockets.send(new PostToConnectionCommand({ ConnectionId, Data: Buffer.from(frame) }))),
    hangUp: async (ConnectionId) =>
      void (await unlessGone(sockets.send(new DeleteConnectionCommand({ ConnectionId })))),
    async startShift(shift) {
      const Payload = Buffer.from(JSON.stringify(shift));
      await lambda.send(new InvokeCommand({ FunctionName: holder, InvocationType: "Event", Payload }));
    },
  };
}

/** Only the event for $connect has headers, and their names are as the client spelled them. */
type SocketEvent = APIGatewayProxyWebsocketEventV2 & { headers?: Record<string, string> };

function gateEventOf({ requestContext: { eventType, connectionId }, headers = {}, body = "" }: SocketEvent): GateEvent {
  if (eventType === "MESSAGE") return { type: "frame", connectionId, frame: body };
  if (eventType === "DISCONNECT") return { type: "disconnect", connectionId };
  const header = (name: string): string | undefined =>
    Object.entries(headers).find(([given]) => given.toLowerCase() === name)?.[1];
  return { type: "connect", connectionId, header };
}

export const gateHandler =
  (ports: GatePorts) =>
  async (event: SocketEvent): Promise<{ statusCode: number }> => {
    try {
      await passGate(ports, gateEventOf(event));
      return { statusCode: 200 };
    } catch (error) {
      if (!(error instanceof StepwellError) || error.retryable) throw error;
      return { statusCode: error.kind === "unauthorized" ? 401 : 403 };
    }
  };

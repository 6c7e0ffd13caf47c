import type { IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import type { LambdaFunction } from "./lambda.ts";
import { listen } from "./listen.ts";

const END_OF_PRELUDE = Buffer.alloc(8);

/** Payload format 2.0. A body that is not plainly text arrives in base64. */
function eventOf(request: IncomingMessage, body: Buffer) {
  const [rawPath, ...query] = request.url!.split("?");
  const isText = /^(text\/|application\/json)/.test(request.headers["content-type"] ?? "");
  return {
    version: "2.0",
    routeKey: "$default",
    rawPath,
    rawQueryString: query.join("?"),
    headers: { ...request.headers, "x-forwarded-proto": "http" },
    requestContext: {
      domainName: request.headers.host,
      http: { method: request.method, path: rawPath, protocol: "HTTP/1.1", sourceIp: "127.0.0.1" },
    },
    body: body.length ? body.toString(isText ? "utf8" : "base64") : undefined,
    isBase64Encoded: body.length > 0 && !isText,
  };
}

/** A function URL in RESPONSE_STREAM mode. As on AWS, the function is not told when the client leaves. */
export const serveFunctionUrl = (lambda: LambdaFunction) =>
  listen(async (request, response) => {
    const answer = await lambda.invoke(Buffer.from(JSON.stringify(eventOf(request, await buffer(request)))));
    let head = Buffer.alloc(0);
    let mayEnd = false;
    for await (const chunk of answer.body) {
      if (response.headersSent) {
        mayEnd ||= chunk.length > 0;
        response.write(chunk);
        continue;
      }
      head = Buffer.concat([head, chunk]);
      const end = head.indexOf(END_OF_PRELUDE);
      if (end < 0) continue;
      const { statusCode, headers } = JSON.parse(head.subarray(0, end).toString());
      mayEnd = head.length > end + END_OF_PRELUDE.length || headers["content-length"] === "0";
      // On some accounts an answer with no body and no length hangs. Here it fails, which a test notices sooner.
      if (!mayEnd && [204, 304].includes(statusCode)) return response.destroy();
      response.writeHead(statusCode, headers).flushHeaders();
      response.write(head.subarray(end + END_OF_PRELUDE.length));
    }
    if (response.headersSent) mayEnd ? response.end() : response.destroy();
    else response.writeHead(head.includes("RequestTooLargeException") ? 413 : 502).end(head);
  });

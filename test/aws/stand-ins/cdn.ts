import { request as send } from "node:http";
import { connect } from "node:net";
import { all, type Graph } from "./graph.ts";
import { listen } from "./listen.ts";

/** The managed policies that this imitation knows. Under any other, CloudFront would cache, or drop the key. */
const [CACHING_DISABLED, ALL_BUT_HOST] = [
  "4135ea2d-6df8-44a3-9df3-4b5a84be39ad",
  "b689b0a8-53d0-40ab-baf2-68738e2966ac",
];

/** The graph's CloudFront distribution. `servers` has the loopback address of each origin, by its domain. */
export async function startCdn(graph: Graph, servers: Record<string, string>) {
  const { origins, defaultCacheBehavior, orderedCacheBehaviors } = all(graph, "cloudfront/distribution")[0].inputs;

  function route({ method, url, headers }) {
    const behavior =
      orderedCacheBehaviors.find(({ pathPattern }) => pathPattern === url.split("?")[0]) ?? defaultCacheBehavior;
    const { cachePolicyId, originRequestPolicyId, allowedMethods, targetOriginId } = behavior;
    if (
      cachePolicyId !== CACHING_DISABLED ||
      originRequestPolicyId !== ALL_BUT_HOST ||
      !allowedMethods.includes(method)
    )
      throw new Error("The distribution would not pass this request on as it is.");
    const { domainName, customOriginConfig } = origins.find(({ originId }) => originId === targetOriginId);
    const { port } = new URL(servers[domainName]);
    return { port, headers: { ...headers, host: domainName }, timeout: customOriginConfig.originReadTimeout * 1000 };
  }

  const front = await listen((request, response) => {
    const { method, url: path } = request;
    const sent = send({ host: "127.0.0.1", method, path, agent: false, ...route(request as any) }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(sent.on("timeout", () => sent.destroy()).on("error", () => response.destroy()));
  });
  front.server.on("upgrade", (request, socket) => {
    const { port, headers } = route(request as any);
    const origin = connect(Number(port), "127.0.0.1");
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    origin.write(`GET ${request.url} HTTP/1.1\r\n${lines.join("")}\r\n`);
    for (const end of [origin, socket]) end.on("error", () => {});
    socket.pipe(origin).pipe(socket);
  });
  return front;
}

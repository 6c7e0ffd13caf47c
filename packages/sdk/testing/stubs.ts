import { AssertionError } from "node:assert";
import { suggest } from "../../core/schema/parse.ts";
import { failure, StepwellError } from "../../core/values/errors.ts";
import { isObject, type Json, own, parseAnswer } from "../../core/values/json.ts";
import { matchesPattern } from "../../core/values/paths.ts";
import type { Config, Env } from "../../engine/host/config.ts";
import type { Egress } from "../../engine/host/ports.ts";
import type { Tool } from "../../engine/host/tool.ts";
import type { Assertions } from "../engines/assertions.ts";

/* What stands in for the world outside a project under test. */

/** A webhook step's request, or a callback. The body is parsed if it is JSON. */
// biome-ignore lint/suspicious/noExplicitAny: a test knows what it sent
export type StubbedRequest = { method: string; url: string; headers: Record<string, string>; body: any };

/** JSON is sent with the status 200. */
export type WebhookStub = Json | Response | ((request: StubbedRequest) => unknown);

/** Answers from the stubs, whose keys are patterns of URLs, each with its method or with none. */
export function stubbedEgress(
  stubs: Record<string, WebhookStub>,
  requests: StubbedRequest[],
  assertions: () => Assertions,
): Egress {
  return async ({ method, url, headers, body, onConnect }) => {
    const request = { method, url, headers, body: body && (parseAnswer(body) ?? body) };
    requests.push(request);
    const key = Object.keys(stubs).find((pattern) =>
      [url, `${method} ${url}`].some((one) => matchesPattern(pattern, one)),
    );
    if (key === undefined && headers["webhook-signature"]) return { ok: true, status: 200, headers: {}, body: "" };
    try {
      const message = `No stub answers this request. Add to webhooks: "${method} ${url}"`;
      if (key === undefined) throw new AssertionError({ message });
      onConnect?.();
      const stub = stubs[key];
      const given = await (typeof stub === "function" ? stub(request) : stub);
      const response = given instanceof Response ? given.clone() : Response.json(given ?? null);
      return {
        ok: true,
        status: response.status,
        headers: Object.fromEntries(response.headers),
        body: await response.text(),
      };
    } catch (error) {
      assertions().fail(error);
      return { ok: false, error: failure("WEBHOOK_FAILED", "The test's stub has failed.") };
    }
  };
}

/** Only the code is replaced. A tool's schema, effect and need for approval stay as they are. */
export function replaced(
  tools: Tool[],
  replacements: Record<string, Tool["execute"]>,
  assertions: () => Assertions,
): Tool[] {
  const names = tools.map(({ name }) => name);
  const stray = Object.keys(replacements).find((name) => !names.includes(name));
  if (stray !== undefined)
    throw new StepwellError(
      "invalid",
      "TOOL_NOT_FOUND",
      `The module has no tool "${stray}" to replace. ${suggest(stray, names)}`,
    );
  return tools.map((tool) => {
    const code = own(replacements, tool.name);
    if (!code) return tool;
    const execute: Tool["execute"] = (...given) => assertions().watch(code)(...given);
    return Object.assign(Object.create(Object.getPrototypeOf(tool)), tool, { execute });
  });
}

/** The config without what would reach the network by itself. */
export function offline({ telemetry: _, billing: __, ...config }: Config): Config {
  const connections = Object.entries(config.connections ?? {}).map(([name, one]) => [
    name,
    one.driver === "http" && one.auth?.type === "client_credentials" ? { ...one, auth: undefined } : one,
  ]);
  return { ...config, connections: Object.fromEntries(connections) };
}

/** A made-up value for each variable that a config names. An MCP server is not stubbed, so its variables get none. */
export function madeUpVariables(value: unknown, field = ""): Env {
  if (Array.isArray(value)) return Object.assign({}, ...value.map((one) => madeUpVariables(one, field)));
  if (!isObject(value) || value.driver === "mcp") return {};
  if (typeof value.env !== "string")
    return Object.assign({}, ...Object.entries(value).map(([key, one]) => madeUpVariables(one, key)));
  const name = value.env.toLowerCase().replaceAll("_", "-");
  return { [value.env]: /url$/i.test(field) ? `https://${name}.test` : `test-${name}` };
}

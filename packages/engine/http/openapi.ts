import { OpenAPIHono, type RouteConfig } from "@hono/zod-openapi";
import * as z from "zod";
import type { Route } from "./api/route.ts";
import { accessOf, errorView } from "./api/route.ts";

const ACCESS = { public: "No key.", read: "Any key.", full: "A full key.", admin: "The admin key." };

const content = (schema: z.ZodType) => ({ content: { "application/json": { schema } } });

function operationOf(route: Route): RouteConfig {
  const { method, path, summary, query, body, headers = {}, status = 200, result, token } = route;
  const access = accessOf(route);
  const params = [...path.matchAll(/:(\w+)/g)].map(([, name]) => [name, z.string()]);
  const described = Object.entries(headers).map(([name, text]) => [name, z.string().optional().describe(text)]);
  return {
    method: method.toLowerCase() as RouteConfig["method"],
    path: path.replace(/:(\w+)/g, "{$1}"),
    summary,
    description: ACCESS[access] + (token ? ` Or the run's token that allows ${token}, as a bearer or as ?token=.` : ""),
    "x-access": access,
    security: access === "public" ? [] : [{ bearer: [] }],
    request: {
      params: z.object(Object.fromEntries(params)),
      query: query as z.ZodObject | undefined,
      headers: z.object(Object.fromEntries(described)),
      body: body && content(body),
    },
    responses: {
      [status]: { description: summary, ...(result && content(result)) },
      default: { description: "An error", ...content(errorView) },
    },
  };
}

/** The library only describes the routes. It is loaded for this alone, so that no other request waits for it. */
export function describeApi(routes: Route[], basePath = ""): object {
  const app = new OpenAPIHono();
  app.openAPIRegistry.registerComponent("securitySchemes", "bearer", { type: "http", scheme: "bearer" });
  for (const route of routes) app.openAPIRegistry.registerPath(operationOf(route));
  const servers = basePath ? [{ url: basePath }] : undefined;
  return app.getOpenAPI31Document({ openapi: "3.1.0", info: { title: "Stepwell", version: "1" }, servers });
}

import * as z from "zod";
import type { JsonObject } from "../../core/values/json.ts";
import { accessOf, errorView, type Route } from "./api/route.ts";

const ACCESS = { public: "No key.", read: "Any key.", full: "A full key.", admin: "The admin key." };

/** OpenAPI 3.1 takes JSON Schema as it is, but keeps shared definitions among its components. */
export function describeApi(routes: Route[]): JsonObject {
  const schemas: JsonObject = {};
  const convert = (schema: z.ZodType): JsonObject => {
    const text = JSON.stringify(z.toJSONSchema(schema, { io: "input", unrepresentable: "any" }));
    const { $schema: _, $defs, ...rest } = JSON.parse(text.replaceAll('"#/$defs/', '"#/components/schemas/'));
    Object.assign(schemas, $defs);
    return rest;
  };
  const content = (schema: z.ZodType): JsonObject => ({ content: { "application/json": { schema: convert(schema) } } });

  const paths: Record<string, JsonObject> = {};
  for (const route of routes) {
    const { method, path, summary, query, body, headers = {}, status = 200, result } = route;
    const access = accessOf(route);
    const text = { type: "string" };
    const parameters = [
      ...[...path.matchAll(/:(\w+)/g)].map(([, name]) => ({ name, in: "path", required: true, schema: text })),
      ...Object.entries((query && (convert(query).properties as JsonObject)) ?? {}).map(([name, schema]) => ({
        name,
        in: "query",
        schema,
      })),
      ...Object.entries(headers).map(([name, description]) => ({ name, in: "header", description, schema: text })),
    ];
    const template = path.replace(/:(\w+)/g, "{$1}");
    paths[template] = {
      ...paths[template],
      [method.toLowerCase()]: {
        summary,
        description: ACCESS[access],
        "x-access": access,
        security: access === "public" ? [] : [{ bearer: [] }],
        parameters,
        requestBody: body && content(body),
        responses: {
          [status]: { description: summary, ...(result && content(result)) },
          default: { description: "An error", ...content(errorView) },
        },
      },
    };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Stepwell", version: "1" },
    paths,
    components: { schemas, securitySchemes: { bearer: { type: "http", scheme: "bearer" } } },
  };
}

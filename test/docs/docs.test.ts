import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { manifest as manifestSchema } from "../../packages/core/schema/manifest.ts";
import { parseDocument } from "../../packages/core/schema/parse.ts";
import { runManifest } from "../../packages/core/schema/request.ts";
import { matchesPattern } from "../../packages/core/values/paths.ts";
import { writtenConfigSchema } from "../../packages/engine/host/config.ts";
import { InProcessExecutionEngine } from "../../packages/sdk/index.ts";
import { ROOT } from "../support/cli.ts";
import { startWeb } from "../support/web.ts";

const read = (file: string) => readFileSync(join(ROOT, file), "utf8");
const pages = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith(".md"),
);

const blocks = pages.flatMap((page) =>
  [...read(page).matchAll(/```yaml\n(.*?)```/gs)].map(([, text], at) => ({
    name: `${page} ${at + 1}`,
    text: text!,
    value: parse(text!),
  })),
);
const manifests = blocks.filter(({ value }) => value.schemaVersion && value.steps);

test.each(blocks.filter((block) => !manifests.includes(block)))(
  "$name is a valid config, run manifest or part of a manifest",
  ({ value }) => {
    const asManifest = { schemaVersion: "1.0", steps: [], ...(Array.isArray(value) ? { steps: value } : value) };
    const isConfig = Object.keys(value).every(
      (key) =>
        key in writtenConfigSchema.shape && key !== "messages" && (key !== "connections" || !Array.isArray(value[key])),
    );
    const [schema, document]: [any, unknown] = value.agent
      ? [runManifest, value]
      : isConfig
        ? [writtenConfigSchema, value]
        : [manifestSchema, asManifest];
    expect(parseDocument(schema, document, "DOCS_INVALID")).toEqual(document);
  },
);

test.each(manifests)("$name runs", async ({ text, value }) => {
  const web = await startWeb();
  const names: string[] = value.steps.flatMap((step: any) => step.tools ?? step.tool ?? []);
  const tools = names.map((name) => ({ name, description: "", input: { type: "object" }, execute: () => "done" }));
  const configuration = {
    egress: { allow: ["127.0.0.1"] },
    connections: { warehouse: { driver: "http" as const, url: web.url } },
    code: { languages: ["javascript" as const, "python" as const] },
  };
  const engine = new InProcessExecutionEngine({ tools, configuration });
  const { api } = engine;
  onTestFinished(async () => void (await Promise.all([engine.close(), web.stop()])));

  const manifest = parse(text.replace(/https:\/\/[\w.]*example\.com/g, web.url));
  const variables = (manifest.variables ?? [])
    .filter((one: any) => one.requiresOverride)
    .map(({ key, type }: any) => ({ key, value: type === "object" ? { id: "x", total: 5000 } : "x" }));
  const { runId } = await api.request<any>("POST", "/v1/runs", {
    body: { manifest, variables, goal: "Hello", model: "echo/echo" },
  });
  const run = await api.request<any>("GET", `/v1/runs/${runId}`, { query: { wait: 25 } });
  expect(run.error).toBeUndefined();
  const waits = { approval: "awaiting_approval", sleep: "sleeping", wait: "awaiting_signal" };
  expect(run.stopReason).toBe(value.steps.map(({ type }) => waits[type]).find(Boolean) ?? "completed");
});

const SHIPPED = ["README.md", "LICENSE", ...JSON.parse(read("package.json")).files];

test.each(pages)("the links of %s lead somewhere, in the package too", (page) => {
  const anchorsOf = (file: string) =>
    [...read(file).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title!
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].filter(([, path, anchor]) => {
    const file = path ? join(dirname(page), path) : page;
    return (
      !SHIPPED.includes(file.split(/[\\/]/)[0]) ||
      !existsSync(join(ROOT, file)) ||
      (anchor && !anchorsOf(file).includes(anchor))
    );
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

test("the config's page names every field of the config, and of its sections", () => {
  const sections: any = writtenConfigSchema.shape;
  const fields = Object.entries<any>(sections).flatMap(([name, schema]) => [
    name,
    ...Object.keys(schema.unwrap?.().shape ?? {}),
  ]);
  const named = [...read("docs/config.md").matchAll(/`([^`\n]+)`/g)].flatMap(([, code]) => code!.split("."));
  expect(fields.length).toBeGreaterThan(30);
  expect(fields.filter((field) => !named.includes(field))).toEqual([]);
});

test("the errors page covers every code that the source raises", () => {
  const files = readdirSync(join(ROOT, "packages"), { recursive: true, encoding: "utf8" });
  const source = files.filter((file) => /(?<!\.test)\.ts$/.test(file)).map((file) => read(`packages/${file}`));
  const raised = source.join("").matchAll(/(?:failure\(|invalid\(|code: |StepwellError\(\s*"\w+",)\s*"([A-Z_]+)"/g);
  const codes = [...new Set([...raised].map(([, code]) => code!))];
  const listed = [...read("docs/errors.md").matchAll(/`([A-Z_*]+)`/g)].map(([, pattern]) => pattern!);
  expect(codes.length).toBeGreaterThan(100);
  expect(codes.filter((code) => !listed.some((pattern) => matchesPattern(pattern, code)))).toEqual([]);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { asText, type Json } from "./json.ts";
import { lookupIn } from "./paths.ts";
import { render, renderJson, templatePaths } from "./template.ts";

fc.configureGlobal({ seed: 1, numRuns: 100 });

const name = fc.stringMatching(/^[a-z]\w{0,5}$/);
const plain = fc.string().map((text) => text.replace(/[{}]/g, ""));
const tricky = fc.oneof(fc.jsonValue(), fc.constantFrom("{{a}}", "$&", "$1", "}}{{", '"')) as fc.Arbitrary<Json>;
const anyTemplate = fc
  .array(fc.oneof(fc.string(), fc.constantFrom("{{", "}}", "a", ".", "[0]")))
  .map((parts) => parts.join(""));

test("a value goes in as it is, and is never read as a template or as a replacement pattern", () => {
  fc.assert(
    fc.property(plain, tricky, plain, (before, a, after) => {
      expect(render(`${before}{{a}}${after}`, lookupIn({ a }))).toBe(before + asText(a) + after);
    }),
  );
});

test("a path ignores case and spaces, and takes an index either way", () => {
  fc.assert(
    fc.property(name, name, fc.string(), (outer, inner, value) => {
      const template = `{{${outer}[0].${inner}}}|{{ ${outer.toUpperCase()} . 0 . ${inner.toUpperCase()} }}`;
      expect(render(template, lookupIn({ [outer]: [{ [inner]: value }] }))).toBe(`${value}|${value}`);
    }),
  );
});

test("templatePaths names exactly what rendering looks up", () => {
  fc.assert(
    fc.property(anyTemplate, (template) => {
      const asked: string[][] = [];
      render(template, (path) => void asked.push(path));
      expect(asked).toEqual(templatePaths(template));
    }),
  );
});

test("in JSON, a lone placeholder keeps its value's type, and any other stays inside its string", () => {
  fc.assert(
    fc.property(tricky, (a) => {
      const body = renderJson({ whole: "{{a}}", parts: ["<{{a}}>", 1], "{{a}}": null }, lookupIn({ a }));
      expect(body).toEqual({ whole: a, parts: [`<${asText(a)}>`, 1], "{{a}}": null });
    }),
  );
});

test("nothing that a value inherits can be reached", () => {
  const lookup = lookupIn({ object: {}, list: [], text: "a" });
  for (const key of Object.getOwnPropertyNames(Object.prototype))
    expect(render(`{{${key}}}{{object.${key}}}{{list.${key}}}{{text.${key}}}`, lookup)).toBe("");
});

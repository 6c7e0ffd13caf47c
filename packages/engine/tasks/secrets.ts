import type { Outcome } from "../../core/record/inputs.ts";
import { isObject, own } from "../../core/values/json.ts";
import type { Host } from "../host/host.ts";
import { QUIRKS } from "../models/wire/quirks.ts";
import { formsOf, namesCredential, replaceForms, secretsInHeader } from "../net/redact.ts";

/** These are looked for in everything that a task gives, so a short stand-in such as "ollama" must not count. */
const SHORTEST_SECRET = 12;

/** The variables that the config names under a field such as `apiKey`, `secret` or `authorization`. */
function credentialVariables(value: unknown, field = ""): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => credentialVariables(item, field));
  if (!isObject(value)) return [];
  if (typeof value.env === "string") return namesCredential(field) ? [value.env] : [];
  return Object.entries(value).flatMap(([key, inner]) => credentialVariables(inner, key));
}

/** A variable that is only named like a credential may be something else, so it is hidden in errors alone. */
type Secrets = { anywhere: string[]; inErrors: string[] };

const known = new WeakMap<Host, Secrets>();

function secretsOf(host: Host): Secrets {
  const { config, env } = host;
  const valuesOf = (names: string[]): string[] =>
    formsOf(
      names
        .flatMap((name) => secretsInHeader(own(env, name)?.trim() ?? ""))
        .filter(({ length }) => length >= SHORTEST_SECRET),
    );
  const secrets = known.get(host) ?? {
    anywhere: valuesOf([
      ...credentialVariables(config),
      ...Object.values(QUIRKS).flatMap(({ keyVariables }) => keyVariables),
      "STEPWELL_ADMIN_KEY",
    ]),
    inErrors: valuesOf(Object.keys(env).filter(namesCredential)),
  };
  known.set(host, secrets);
  return secrets;
}

/** Takes the host's credentials out of what a task is about to store, whichever model, tool or server repeated them. */
export function withoutSecrets(host: Host, outcome: Outcome): Outcome {
  const { anywhere, inErrors } = secretsOf(host);
  const clean = replaceForms(outcome, anywhere);
  if (clean.type === "unknown") return { ...clean, cause: replaceForms(clean.cause, inErrors) };
  return "error" in clean && clean.error ? { ...clean, error: replaceForms(clean.error, inErrors) } : clean;
}

/** The same for text that comes in pieces. An end that could be the start of a credential, or of an emoji, is held back. */
export function concealer(host: Host): { pass(piece: string): string; rest(): string } {
  const { anywhere } = secretsOf(host);
  const longest = anywhere[0]?.length ?? 0;
  let held = "";
  return {
    pass(piece) {
      const text = replaceForms(held + piece, anywhere);
      let from = Math.max(0, text.length - longest);
      while (
        from < text.length &&
        !anywhere.some((form) => form[0] === text[from] && form.startsWith(text.slice(from)))
      )
        from++;
      if (/[\ud800-\udbff]/.test(text[from - 1] ?? "")) from--;
      held = text.slice(from);
      return text.slice(0, from).toWellFormed();
    },
    rest: () => held,
  };
}

import { REDACTED } from "../../core/values/mask.ts";
import { mapText } from "../../core/values/whole.ts";

const SHOWN_CHARACTERS = 2000;
/** Anything shorter is a placeholder such as "none", and replacing it would garble ordinary words. */
const SHORTEST_SECRET = 6;

/** A secret as servers repeat it: as it is, in a URL, in JSON text or in base64. The longest come first. */
export function formsOf(secrets: Iterable<string>): string[] {
  const forms = [...secrets]
    .filter((secret) => secret.length >= SHORTEST_SECRET)
    .flatMap((secret) => {
      const [bytes, inJson] = [Buffer.from(secret), JSON.stringify(secret).slice(1, -1)];
      const encoded = [bytes.toString("base64").replace(/=+$/, ""), bytes.toString("base64url")];
      return [secret, encodeURIComponent(bytes.toString()), inJson, inJson.replaceAll("/", "\\/"), ...encoded];
    });
  return [...new Set(forms)].sort((a, b) => b.length - a.length);
}

/** Replaces each of the forms in every text and key of a value. A part that holds none is not copied. */
export const replaceForms = <T>(value: T, forms: string[]): T =>
  forms.length
    ? mapText(value, (whole) => forms.reduce((text, form) => text.replaceAll(form, REDACTED), whole))
    : value;

export const conceal = <T>(value: T, secrets: Iterable<string>): T => replaceForms(value, formsOf(secrets));

/** Whether a header, a query parameter or a variable is named as credentials are. */
export const namesCredential = (name: string): boolean =>
  /auth(?!or)|authoriz|(api|access|private|subscription|functions)[-_]?key|(^|[-_])(key|sig|pass)$|token|secret|passw|cookie|signature|credential/i.test(
    name,
  );

/** The secrets in a credential's header: the value without its scheme, a password of Basic, and each cookie. */
export function secretsInHeader(value: string): string[] {
  const bare = value.replace(/^\w+ /, "");
  const password = /^basic /i.test(value) ? Buffer.from(bare, "base64").toString().split(/:(.*)/s, 2) : [];
  const cookies = [...value.matchAll(/(?:^|; )[\w-]+=([^;]{16,})/g)].map(([, cookie = ""]) => cookie);
  return [bare, ...(password[1] ? password.slice(1) : password), ...cookies];
}

export const secretsInUrl = ({ searchParams, password }: URL): string[] => [
  password,
  ...[...searchParams].flatMap(([name, value]) =>
    namesCredential(name) && !/page|next|cursor/i.test(name) ? value : [],
  ),
];

/** Makes another server's error fit to store and show: no secret of ours that it repeats, and a bounded length. */
export function redact(text: string, secrets: Iterable<string>): string {
  const clean = conceal(text, secrets);
  return clean.length > SHOWN_CHARACTERS ? `${clean.slice(0, SHOWN_CHARACTERS)}...` : clean;
}

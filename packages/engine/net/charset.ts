import { legacyHookDecode, normalizeEncoding } from "@exodus/bytes/encoding.js";

/** As a browser decodes: by a byte order mark, else by the declared charset, else as UTF-8. */
export const decodeText = (bytes: Uint8Array, contentType = ""): string =>
  legacyHookDecode(bytes, normalizeEncoding(/;\s*charset="?([^";]+)/i.exec(contentType)?.[1] ?? "") ?? "utf-8");

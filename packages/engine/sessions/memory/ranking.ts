import MiniSearch from "minisearch";

const WORD = /[\p{L}\p{N}\p{M}]+/gu;
const COMPOUND = /(?<![a-z\d])[a-z\d]+(?:[-_./'’][a-z\d]+)+/g;
const LATIN_ACCENTS = /(?<=\p{sc=Latin})\p{M}+/gu;
/** Stretches of the scripts that put no space between words. They are cut short: the segmenter is quadratic. */
const UNSPACED = /([\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]{1,500})/u;
/** Pairs find a word that the dictionary cut differently, or that carries a Korean particle. */
const PAIR = /(?=([\p{sc=Han}\p{sc=Hangul}]{2}))/gu;

const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

/** The words of a text, without case, punctuation or Latin accents. "A-17" gives "a", "17" and "a17". */
export function termsOf(text: string): string[] {
  const plain = text.normalize("NFKD").replace(LATIN_ACCENTS, "").normalize("NFC").toLowerCase();
  const words = (plain.match(WORD) ?? [])
    .flatMap((word) => word.split(UNSPACED))
    .flatMap((piece) => (UNSPACED.test(piece) ? Array.from(segmenter.segment(piece), (it) => it.segment) : piece));
  const compounds = (plain.match(COMPOUND) ?? []).map((compound) => compound.replace(/[^a-z\d]/g, ""));
  const pairs = Array.from(plain.matchAll(PAIR), (match) => match[1] ?? "");
  return [...words, ...compounds, ...pairs].filter(Boolean);
}

/** The documents that share a term with the query, best first by BM25. Ties keep their order. */
export function rank<T extends { terms: string[] }>(documents: T[], query: string): T[] {
  const wanted = new Set(termsOf(query));
  const index = new MiniSearch({
    fields: ["text"],
    tokenize: (text) => text.split(" "),
    // The index serves one query, so other terms need only count towards a document's length.
    processTerm: (term) => wanted.has(term) && term,
  });
  index.addAll(documents.map(({ terms }, id) => ({ id, text: terms.join(" ") })));
  const found = index.search([...wanted].join(" ")).sort((a, b) => b.score - a.score || a.id - b.id);
  return found.flatMap(({ id }) => documents[id] ?? []);
}

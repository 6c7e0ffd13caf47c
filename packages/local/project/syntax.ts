import { CST, type ErrorCode, isAlias, isCollection, isNode, isPair, isScalar, Lexer, type YAMLError } from "yaml";
import { LIMITS } from "../../core/values/limits.ts";

/** Something wrong with a file's text, at a character offset. */
export type Mistake = { offset: number; message: string };

const QUOTE_TEMPLATE = 'YAML reads a value that starts with {{ as a mapping. Put it in quotes: "{{ name }}"';
const QUOTE_BANG = 'YAML reads a value that starts with ! as a tag. Put it in quotes: "!done"';
const TOO_DEEP = `Nesting is deeper than the limit of ${LIMITS.manifestDepth} levels`;
const ALIGN = "Line it up with its neighbours, and put text that holds a colon in quotes";

const FIXES: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: "YAML does not allow a tab in indentation. Use spaces",
  MULTIPLE_DOCS: "A file holds one document. Remove this --- line, or move what follows to a file of its own",
  BLOCK_AS_IMPLICIT_KEY: `YAML reads a second field here, or on the next line. ${ALIGN}`,
  MULTILINE_IMPLICIT_KEY: `This is not a field. Write "name: value", with a space after the colon. ${ALIGN}`,
  BAD_DQ_ESCAPE: "A backslash starts an escape inside double quotes. Write \\\\ for a backslash",
  BAD_SCALAR_START: "A value cannot start with this character. Put it in quotes",
  TAG_RESOLVE_FAILED: QUOTE_BANG,
  RESOURCE_EXHAUSTION: TOO_DEEP,
};

/** The parser's complaint, in terms of what the author probably did. */
export function explainSyntax(error: YAMLError, text: string, isJson: boolean): Mistake {
  const [offset] = error.pos;
  const line = text.slice(text.lastIndexOf("\n", offset - 1) + 1).split("\n", 1)[0] ?? "";
  const say = (message: string): Mistake => ({ offset, message });
  if (line.startsWith("```")) return say("This is a Markdown fence. Remove it, and the one at the end");
  if (/(^ *|[:-])[\u00a0\u3000]/.test(line))
    return say("This line has a no-break or wide space. Retype it with plain spaces");
  if (isJson && ["TAG_RESOLVE_FAILED", "MULTILINE_IMPLICIT_KEY"].includes(error.code)) {
    return say('This is not JSON. Put names and text in straight double quotes ("), and remove any comments');
  }
  if (/^ *\t/.test(line) && !isJson) return say(FIXES.TAB_AS_INDENT ?? error.message);
  if (/^[\s-]*([\w.-]+:\s+)?\{\{/.test(line) && !isJson) return say(QUOTE_TEMPLATE);
  return say(FIXES[error.code] ?? `${error.message}. Check the quotes, brackets and indentation here`);
}

const { manifestNodes, manifestDepth } = LIMITS;
const TOO_MANY_NODES = `The document has more than the limit of ${manifestNodes} nodes. Split it, or write large data as JSON`;
const VALUES = ["scalar", "single-quoted-scalar", "double-quoted-scalar", "alias", "flow-map-start", "flow-seq-start"];

/** Refuses a flood of nodes for the price of lexing its start, which is far below that of building its tree. */
export function checkFlood(text: string): Mistake | undefined {
  if (text.length < manifestNodes) return undefined;
  let [values, depth] = [0, 0];
  for (const lexeme of new Lexer().lex(text)) {
    const type = CST.tokenType(lexeme) ?? "";
    if (lexeme.length === 1 && type.startsWith("flow-")) depth = Math.max(0, depth + (type.endsWith("start") ? 1 : -1));
    if (depth > manifestDepth) return { offset: 0, message: TOO_DEEP };
    // A field is one node, and two of these.
    if (VALUES.includes(type) && ++values > 2 * manifestNodes) return { offset: 0, message: TOO_MANY_NODES };
  }
  return undefined;
}

/** The library finds each alias by a linear search. */
const MAX_ALIASES = 10_000;

/**
 * Finds what YAML allows but no author means, and weighs the tree as if its aliases were written out. Each node is
 * visited once, so an alias bomb is refused at the cost of its source.
 */
export function checkTree(root: unknown): Mistake | undefined {
  type Weight = { nodes: number; characters: number };
  const total: Weight = { nodes: 0, characters: 0 };
  const anchors = new Map<string, Weight>();
  let aliases = 0;

  const visit = (node: unknown, depth: number): Mistake | undefined => {
    if (!isNode(node)) return undefined;
    const say = (message: string, at: unknown = node): Mistake => ({
      offset: (isNode(at) && at.range?.[0]) || 0,
      message,
    });
    const before = { ...total };
    if (node.tag === "!") return say(QUOTE_BANG);
    if (depth > manifestDepth) return say(TOO_DEEP);
    if (node.anchor) anchors.delete(node.anchor);

    if (isAlias(node)) {
      const target = anchors.get(node.source);
      if (!target)
        return say(`No complete anchor &${node.source} comes before this. Define it, or quote text that starts with *`);
      if (++aliases > MAX_ALIASES)
        return say(`The document has more than the limit of ${MAX_ALIASES} aliases. Split it`);
      total.nodes += target.nodes;
      total.characters += target.characters;
    } else {
      total.nodes += 1;
      if (isScalar(node)) total.characters += node.source?.length ?? 0;
    }
    if (total.nodes > manifestNodes) return say(TOO_MANY_NODES);
    if (total.characters > LIMITS.requestBytes) {
      return say(
        `With its aliases written out, the document is over the limit of ${LIMITS.requestBytes >> 20} MB. Split it`,
      );
    }

    const keys = new Set<unknown>();
    for (const item of isCollection(node) ? node.items : []) {
      if (isPair(item)) {
        if (!isScalar(item.key)) return say(isAlias(item.key) ? "Write this name out in full" : QUOTE_TEMPLATE);
        const key = item.key.source ?? "";
        if (key !== "<<" && keys.has(key)) return say(`The field "${key}" is given twice. Remove one`, item.key);
        keys.add(key);
        total.characters += key.length;
      }
      const mistake = visit(isPair(item) ? item.value : item, depth + 1);
      if (mistake) return mistake;
    }
    if (node.anchor) {
      anchors.set(node.anchor, { nodes: total.nodes - before.nodes, characters: total.characters - before.characters });
    }
    return undefined;
  };
  return visit(root, 0);
}

import jexl from "jexl";
import { messageOf, StepwellError } from "./errors.ts";
import { isObject, type Json } from "./json.ts";
import { checkValueSize, LIMITS } from "./limits.ts";
import { type Lookup, member, type Path, parsePath, rootOf } from "./paths.ts";
import { metered, render, templatePaths } from "./template.ts";
import { isLongInteger, numberOrDigits } from "./whole.ts";

/** JEXL's tree. JEXL only parses: its evaluator reaches prototypes, and needs every variable loaded beforehand. */
type Tree =
  | { type: "Literal"; value: string | number | boolean }
  | { type: "Identifier"; value: string; from?: Tree; relative?: boolean }
  | { type: "FilterExpression"; subject: Tree; expr: Tree; relative: boolean }
  | { type: "UnaryExpression"; right: Tree }
  | { type: "BinaryExpression"; operator: string; left: Tree; right: Tree }
  | { type: "ConditionalExpression"; test: Tree; consequent?: Tree; alternate: Tree }
  | { type: "ArrayLiteral"; value: Tree[] }
  | { type: "ObjectLiteral"; value: Record<string, Tree> }
  | { type: "FunctionCall"; name: string };

type Value = Json | undefined;

/** The core has no clock, so a condition's deadline is a number of operations. Several conditions may share one. */
export type Cost = { operations: number };

/** One evaluation. `fixed` remembers the parts that are the same for each item of a filter. */
type Evaluation = { lookup: Lookup; cost: Cost; fixed: Map<Tree, Value> };
type Evaluate = (evaluation: Evaluation, item?: Value) => Value;

export interface Expression {
  /** Every path that evaluating may look up. */
  reads: Path[];
  /** Those of them that are written bare, and so keep their case. */
  bare: Path[];
  evaluate(lookup: Lookup, cost?: Cost): Value;
}

const MAX_LENGTH = 4096;
const OPERAND = "$__operand";
const STRING_OR_OPERAND = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\{\{([^{}]*)\}\}/g;
const STRING_OR_DIGITS = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?<![\w.])(?:(?<=[=<>(,[]\s*)-)?\d{16,}(?![\w.])/g;
const COMPARISON = /[=!]=|[<>]|&&|\|\|/;

export function spend(cost: Cost, operations: number): void {
  cost.operations += operations;
  if (cost.operations <= LIMITS.conditionOperations) return;
  const message = "A condition takes too long. Look for a filter inside a filter, or do that work in a code step.";
  throw new StepwellError("too_large", "CONDITION_TOO_SLOW", message);
}

/** What it costs to go through a text or a list once. */
const weightOf = (value: Value): number =>
  typeof value === "string" ? value.length / 16 : Array.isArray(value) ? value.length : 0;

function joined(values: Value[], cost: Cost): string {
  let length = 0;
  const texts = values.map((value) => {
    const text = String(primitive(value, cost) ?? "");
    length += text.length;
    checkValueSize(length, "Text in a condition");
    spend(cost, 4 + weightOf(text));
    return text;
  });
  return texts.join();
}

/** JavaScript's conversion to a primitive, without calling a `toString` that the data may define. */
const primitive = (value: Value, cost: Cost): number =>
  (Array.isArray(value) ? joined(value, cost) : isObject(value) ? "[object Object]" : value) as number;

const equal = (a: Value, b: Value, cost: Cost): boolean =>
  // biome-ignore lint/suspicious/noDoubleEquals: conditions compare loosely
  typeof a === "object" && typeof b === "object" ? a === b : primitive(a, cost) == primitive(b, cost);

const ARITHMETIC: Record<string, (a: number, b: number) => Value> = {
  "+": (a, b) => {
    checkValueSize(`${a}`.length + `${b}`.length, "Text in a condition");
    return a + b;
  },
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "//": (a, b) => Math.floor(a / b),
  "%": (a, b) => a % b,
  "^": (a, b) => a ** b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

const EXACT: Record<string, (a: bigint, b: bigint) => bigint> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "%": (a, b) => a % b,
  "//": (a, b) => (a - (((a % b) + b) % b)) / b,
};

/** A long integer is text. Beside another integer it counts as one, except that two of them are joined by `+`. */
function exactly(operator: string, a: Value, b: Value): Value {
  const long = [a, b].filter((one) => isLongInteger(one) && one.length < 100).length;
  const areIntegers = long + [a, b].filter(Number.isSafeInteger).length === 2;
  if (!long || !areIntegers || (long === 2 && operator === "+")) return undefined;
  if (b === 0 && (operator === "%" || operator === "//")) return undefined;
  const result = EXACT[operator]?.(BigInt(a as string), BigInt(b as string));
  return result === undefined ? undefined : numberOrDigits(String(result));
}

function operate(operator: string, a: Value, b: Value, cost: Cost): Value {
  const result = exactly(operator, a, b) ?? apply(operator, a, b, cost);
  spend(cost, weightOf(a) + weightOf(b));
  return result;
}

function apply(operator: string, a: Value, b: Value, cost: Cost): Value {
  if (operator === "==" || operator === "!=") return equal(a, b, cost) === (operator === "==");
  const isOrderOfIds = /^[<>]/.test(operator) && isLongInteger(a) && isLongInteger(b) && a.length + b.length < 200;
  if (isOrderOfIds) return ARITHMETIC[operator]?.(Number(BigInt(a) - BigInt(b)), 0);
  if (operator !== "in") return ARITHMETIC[operator]?.(primitive(a, cost), primitive(b, cost));
  return typeof b === "string" ? b.includes(String(primitive(a, cost))) : Array.isArray(b) && b.includes(a as Json);
}

/** A `{{ }}` operand is often a model's answer, so text that looks like a number, a boolean or null is read as one. */
function asOperand(value: Value): Value {
  if (typeof value !== "string") return value ?? null;
  const text = value.trim();
  if (/^-?\d+(\.\d+)?$/.test(text)) return numberOrDigits(text);
  return /^(true|false|null)$/i.test(text) ? (JSON.parse(text.toLowerCase()) as Json) : text;
}

function fixedPath(tree: Tree): Path | undefined {
  if (tree.type !== "Identifier" || tree.relative || tree.value.startsWith(OPERAND)) return undefined;
  const base = tree.from ? fixedPath(tree.from) : [];
  return base && [...base, tree.value];
}

const once =
  (tree: Tree, find: (lookup: Lookup) => Value): Evaluate =>
  ({ lookup, cost, fixed }) => {
    if (fixed.has(tree)) return fixed.get(tree);
    const value = find(lookup);
    spend(cost, typeof value === "string" ? weightOf(value) / 16 : 0);
    fixed.set(tree, value);
    return value;
  };

type Paths = Pick<Expression, "reads" | "bare"> & { operands: Path[] };

function compile(tree: Tree, paths: Paths): Evaluate {
  const evaluate = compileNode(tree, paths);
  return (evaluation, item) => {
    spend(evaluation.cost, 1);
    return evaluate(evaluation, item);
  };
}

function compileNode(tree: Tree, paths: Paths): Evaluate {
  const { operands, reads, bare } = paths;
  const inner = (child: Tree): Evaluate => compile(child, paths);
  switch (tree.type) {
    case "Literal": {
      const { value } = tree;
      const used = templatePaths(value);
      reads.push(...used);
      if (!used.length) return () => value;
      return (evaluation) => {
        const text = render(String(value), metered(evaluation.lookup));
        spend(evaluation.cost, 20 * used.length + weightOf(text));
        return text;
      };
    }
    case "Identifier": {
      const operand = tree.value.startsWith(OPERAND) ? operands[Number(tree.value.slice(OPERAND.length))] : undefined;
      const path = operand ?? fixedPath(tree);
      if (path) reads.push(path);
      if (path && !operand) bare.push(path);
      if (path) return once(tree, (lookup) => (operand ? asOperand(lookup(path, false)) : lookup(path, true)));
      const from: Evaluate = tree.from ? inner(tree.from) : (_, item) => item;
      return (evaluation, item) => member(from(evaluation, item), tree.value, true);
    }
    case "FilterExpression": {
      const [subject, test] = [inner(tree.subject), inner(tree.expr)];
      return (evaluation, item) => {
        const value = subject(evaluation, item);
        if (tree.relative)
          return (Array.isArray(value) ? value : [value ?? []].flat()).filter((candidate) =>
            test(evaluation, candidate),
          );
        const key = test(evaluation, item);
        if (typeof key === "boolean") return key ? value : undefined;
        return member(value, String(primitive(key, evaluation.cost)), true);
      };
    }
    case "UnaryExpression": {
      const right = inner(tree.right);
      return (evaluation, item) => !right(evaluation, item);
    }
    case "BinaryExpression": {
      const [left, right] = [inner(tree.left), inner(tree.right)];
      if (tree.operator === "&&") return (evaluation, item) => left(evaluation, item) && right(evaluation, item);
      if (tree.operator === "||") return (evaluation, item) => left(evaluation, item) || right(evaluation, item);
      return (evaluation, item) =>
        operate(tree.operator, left(evaluation, item), right(evaluation, item), evaluation.cost);
    }
    case "ConditionalExpression": {
      const test = inner(tree.test);
      const [yes, no] = [tree.consequent && inner(tree.consequent), inner(tree.alternate)];
      return (evaluation, item) => {
        const value = test(evaluation, item);
        return value ? (yes ? yes(evaluation, item) : value) : no(evaluation, item);
      };
    }
    case "ArrayLiteral": {
      const items = tree.value.map(inner);
      return (evaluation, item) => items.map((evaluate) => evaluate(evaluation, item) ?? null);
    }
    case "ObjectLiteral": {
      const fields = Object.entries(tree.value).map(([key, child]) => [key, inner(child)] as const);
      return (evaluation, item) => {
        spend(evaluation.cost, 8 * fields.length);
        return Object.fromEntries(fields.map(([key, evaluate]) => [key, evaluate(evaluation, item)]));
      };
    }
    case "FunctionCall":
      throw new Error(`functions and transforms such as "${tree.name}" are not available`);
  }
}

/** Throws when the source does not parse. A blank source is true. Evaluating throws only at a limit of size or cost. */
export function parseExpression(source: string): Expression {
  if (!source.trim()) return { reads: [], bare: [], evaluate: () => true };
  if (source.length > MAX_LENGTH) throw new Error(`it is longer than ${MAX_LENGTH} characters`);
  const operands: Path[] = [];
  const plain = source
    .replace(STRING_OR_OPERAND, (whole, inside?: string) =>
      inside === undefined ? whole : ` ${OPERAND}${operands.push(parsePath(inside)) - 1} `,
    )
    .replace(STRING_OR_DIGITS, (token) => (isLongInteger(token) ? `"${token}"` : token));
  const paths: Paths = { operands, reads: [], bare: [] };
  const evaluate = compile(jexl.compile(plain)._getAst() as Tree, paths);
  const { reads, bare } = paths;
  return { reads, bare, evaluate: (lookup, cost = { operations: 0 }) => evaluate({ lookup, cost, fixed: new Map() }) };
}

/** A name with a hyphen, written bare, parses as a subtraction and is never true. */
export function hyphenProblem(source: string | undefined, isVariable: (name: string) => boolean): string | undefined {
  const name = source
    ?.replace(STRING_OR_OPERAND, " ")
    .match(/[\w-]+/g)
    ?.find((word) => word.includes("-") && isVariable(word));
  return name && `${name} reads as a subtraction. Write {{ ${name} }}`;
}

/** What is wrong with an expression, if anything. */
export function expressionProblem(source: string | undefined): string | undefined {
  try {
    const misread = parseExpression(source ?? "").reads.find((path) => COMPARISON.test(path.join(".")));
    return misread && `{{ }} holds a path, so {{ ${misread.join(".")} }} would never be true. Remove the braces`;
  } catch (error) {
    const cause = messageOf(error).replaceAll(OPERAND, "operand");
    return `The expression does not parse (${cause}). Write it as JEXL, such as: score > 3 && tier == "gold"`;
  }
}

/** A name that is not there reads as missing, so a deny rule on `amount` for `input.amount` would never apply. */
export function problemReading(source: string | undefined, names: string[]): string | undefined {
  const problem = expressionProblem(source);
  if (problem) return problem;
  const stray = parseExpression(source ?? "").reads.find((path) => !names.includes(rootOf(path)));
  const hyphenated = /\bheaders\.(\w+(?:-\w+)+)/.exec(source ?? "")?.[1];
  if (stray && hyphenated) return `headers.${hyphenated} reads as a subtraction. Write headers["${hyphenated}"]`;
  return stray && `Only ${names.join(", ")} can be read here. Write ${names[0]}.${stray.join(".")}, or quote a text`;
}

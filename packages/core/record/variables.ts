import { SUMMARY, standIn } from "../schema/compaction.ts";
import { type Conversation, conversationView } from "../schema/conversation.ts";
import { EVERYTHING, type Node, type Plan } from "../schema/program.ts";
import { type JsonObject, own } from "../values/json.ts";
import { checkValueSize } from "../values/limits.ts";
import { descend, field, type Lookup, type Path, rootOf, withPath } from "../values/paths.ts";
import { allSlots, findSlot, type Scope, setSlots } from "../values/scope.ts";
import { type Slot, sizeOf, type Values } from "../values/slots.ts";

/** The variables that a task's templates use, as they were when its step began. Defaults stay in the manifest. */
export type Bindings = Record<string, Slot>;

/** Those of the names that one scope has values for. */
export function slotsNamed(values: Values, scope: Scope, names: Iterable<string>): Bindings {
  const found = [...names].map((name) => [name, findSlot(values, [scope], name)] as const);
  return Object.fromEntries(found.filter((entry): entry is [string, Slot] => entry[1] !== undefined));
}

/** The variables as one step sees them. */
export class Variables {
  readonly #values: Values;
  readonly #plan: Plan;
  readonly #scopes: Scope[];
  readonly #node: Node | undefined;
  #messages: Slot | undefined;

  /** `scopes` lists the innermost first, and writes go there. */
  constructor(values: Values, plan: Plan, scopes: Scope[], node?: Node) {
    this.#values = values;
    this.#plan = plan;
    this.#scopes = scopes;
    this.#node = node;
  }

  conversation(): Conversation | undefined {
    const { messages, compaction, manifest } = this.#plan.settings;
    if (!messages || !compaction) return messages && { messages, dropped: [] };
    const slot = findSlot(this.#values, this.#scopes, SUMMARY);
    const summary = ((slot && this.#values.get(slot)) ?? undefined) as string | undefined;
    return {
      messages: messages.slice(compaction.dropped),
      dropped: messages.slice(0, compaction.dropped),
      standIn: standIn(manifest.messages, summary),
      summary,
    };
  }

  slot(name: string): Slot | undefined {
    const written = findSlot(this.#values, this.#scopes, name);
    if (written) return written;
    if (name === "messages") {
      const conversation = this.#messages ? undefined : this.conversation();
      if (conversation) this.#messages = { is: conversationView(conversation, this.#node?.step.history) };
      if (this.#messages) return this.#messages;
    }
    const value = this.#plan.program.defaults.get(name);
    return value === undefined ? undefined : { is: value };
  }

  /** Loads no more than the path needs: `loop.index` leaves `loop.outputs` in the log. */
  readonly lookup: Lookup = (path, exact) => {
    if (exact && !this.#plan.program.spellings.has(path[0] ?? "")) return undefined;
    let slot = this.slot(rootOf(path));
    let rest = path.slice(1);
    while (slot && "fields" in slot && rest[0] !== undefined) {
      slot = field(slot.fields, rest[0], exact);
      rest = rest.slice(1);
    }
    if (slot && "items" in slot && slot.join === undefined && rest.join() === "length") return slot.items.count;
    if (slot && !("is" in slot)) checkValueSize(sizeOf(slot), `The variable ${path.join(".")}`);
    return slot && descend(this.#values.get(slot), rest, exact);
  };

  set(path: Path, slot: Slot): void {
    const [values, name, scope] = [this.#values, rootOf(path), this.#scopes[0]];
    const whole =
      path.length > 1 ? values.put(withPath(this.lookup([name], false), path.slice(1), values.get(slot))) : slot;
    if (path.length > 1) checkValueSize(sizeOf(whole), `The variable ${name}`);
    if (scope) setSlots(values, scope, { [name]: whole });
  }

  setAll(values: JsonObject = {}): void {
    for (const [name, value = null] of Object.entries(values)) this.set([name], this.#values.put(value));
  }

  bind(names: string[]): Bindings {
    if (names.includes(EVERYTHING)) return allSlots(this.#values, this.#scopes);
    const wanted = this.#plan.settings.compaction ? [...names, SUMMARY] : names;
    const found = wanted.map((name) => [name, findSlot(this.#values, this.#scopes, name)] as const);
    return Object.fromEntries(found.filter((entry): entry is [string, Slot] => entry[1] !== undefined));
  }

  /** Every variable that has a value, under each spelling that the manifest uses. */
  all(): Record<string, Slot> {
    // A run's result gives the conversation apart from the variables, but code has no other way to it.
    const messages = this.#node?.step.type === "code" ? this.slot("messages") : undefined;
    const written = { ...allSlots(this.#values, this.#scopes), ...(messages && { messages }) };
    const { spellings, defaults } = this.#plan.program;
    const found = [...spellings].flatMap((spelling) => {
      const fallback = defaults.get(spelling.toLowerCase());
      const slot = own(written, spelling.toLowerCase()) ?? (fallback === undefined ? undefined : { is: fallback });
      return slot ? [[spelling, slot] as const] : [];
    });
    return Object.fromEntries(found);
  }
}

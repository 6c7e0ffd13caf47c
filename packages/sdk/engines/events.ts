import type { DataOf, EventType, SlotsOf } from "../../core/record/events.ts";
import type { Step } from "../../core/schema/manifest.ts";
import type { Json } from "../../core/values/json.ts";
import type { RunEvent as AnyEvent } from "../../engine/runs/views/shapes.ts";

type Text = "delta" | "text" | "prompt" | "stack";

/** A value that is too large to be shown gives way to its URL. */
type Values<Name extends string> = { [One in Name]?: One extends Text ? string : Json } & {
  [One in Name as `${One}Url`]?: string;
};

type Shown<T extends EventType> = DataOf<T> &
  Values<keyof SlotsOf<T> & string> &
  (T extends `step.${string}` ? { stepIndex?: number; stepType: Step["type"] } : unknown);

type Field = { [T in EventType]: keyof Shown<T> }[EventType];

/** The fields of other types read as undefined, so that a field can be asked for before `type` has been. */
type Data<T extends EventType> = { [Name in keyof Shown<T>]: Shown<T>[Name] } & {
  [Name in Exclude<Field, keyof Shown<T>>]?: undefined;
};

/** An event of a run. Its `type` says what its `data` holds. */
export type RunEvent<Type extends EventType = EventType> = {
  [T in Type]: Omit<AnyEvent, "type" | "data"> & { type: T; data: Data<T> };
}[Type];

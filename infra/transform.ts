import type { Transform } from "./public.d.ts";

/** The arguments of a resource's constructor, once the user has had their say. */
export function transformed<Args extends object>(
  transform: Transform<Args> | undefined,
  name: string,
  args: Args,
  opts: $util.CustomResourceOptions = {},
): [string, Args, $util.CustomResourceOptions] {
  if (typeof transform !== "function") return [name, { ...args, ...transform }, opts];
  transform(args, opts, name);
  return [name, args, opts];
}

import { type Launch, manifestOf, pollChild, startChild } from "../record/children.ts";
import { type At, done, type StepType } from "../record/step.ts";
import type { SubRunStep } from "../schema/manifest.ts";
import { loopPaths, type Node } from "../schema/program.ts";
import { type Path, parseReference } from "../values/paths.ts";
import { metered } from "../values/template.ts";

const isIndex = ({ parent }: Node, path: Path): boolean =>
  parent?.step.type === "loop" &&
  (loopPaths(parent.step)[1]?.join() === path.join().toLowerCase() || isIndex(parent, path));

/** With no mappings, the child gets the parent's values of the variables that it declares. */
export function launchOf({ change, node, variables }: At<SubRunStep>): Launch {
  const { manifestRef, variableMappings } = node.step;
  const target = manifestRef === undefined ? { step: node.key } : { agent: manifestRef };
  const declared = manifestOf(change.plan, target).variables ?? [];
  const mappings = variableMappings ? Object.entries(variableMappings) : declared.map(({ key }) => [key, key] as const);
  const lookup = metered(variables.lookup);
  const given = mappings.flatMap(([key, reference]) => {
    const path = parseReference(reference);
    const value = lookup(path, false);
    // A loop's index is text in Clear Ideas Agent Runtime, so a child written for it declares a string.
    const wantsText = isIndex(node, path) && declared.some((one) => one.key === key && one.type === "string");
    return value === undefined ? [] : [{ key, value: wantsText && typeof value === "number" ? String(value) : value }];
  });
  return { ...target, variables: given };
}

export const subRunStep: StepType<SubRunStep> = {
  begin: () => ({}),

  poll(at, state) {
    const { change } = at;
    if (!change.run.children.some(({ id }) => id === state.child)) {
      const started = startChild(at, launchOf(at), at.node.step.detach ? { detached: true } : undefined);
      if (typeof started !== "number") return started;
      state.child = started;
    }
    const end = pollChild(change, state.child ?? 0);
    if (!end) return undefined;
    const { reason, error, output } = end;
    return reason === "completed" ? done(output) : { reason, error, output };
  },
};

import type { WorkflowSpec } from "../../core/sessions/agent-schema.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { refuseOthers } from "../engines/options.ts";
import { addNamed, BaseNode, type NodeConfig, type Outline } from "./node.ts";
import { type NodeLike, node } from "./workflow-nodes.ts";

export const START = "START";

type Point = NodeLike | typeof START;
type Route = string | number | boolean;
type Link = Point | readonly Point[] | Record<string, NodeLike | readonly NodeLike[]>;

export class Edge {
  readonly fromNode: Point;
  readonly toNode: NodeLike;
  readonly route: Route | Route[] | undefined;

  constructor(fromNode: Point, toNode: NodeLike, route?: Route | Route[] | null) {
    this.fromNode = fromNode;
    this.toNode = toNode;
    this.route = route ?? undefined;
  }
}

export interface WorkflowConfig extends NodeConfig {
  /** Each chain links its items in turn. A list in a chain fans out, and an object maps routes to nodes. */
  edges: (Edge | Link[])[];
  maxConcurrency?: number;
}

const isPoint = (link: Link): link is Point =>
  typeof link !== "object" || link instanceof BaseNode || ("execute" in link && "description" in link);

/** The nodes that one item of a chain stands for, each with the route that leads to it. */
function stopsOf(link: Link): { point: Point; route?: string }[] {
  if (isPoint(link)) return [{ point: link }];
  if (Array.isArray(link)) return link.flatMap(stopsOf);
  return Object.entries(link).flatMap(([route, targets]) => stopsOf(targets).map(({ point }) => ({ point, route })));
}

function edgesOf(chain: Link[]): Edge[] {
  const stops = chain.map(stopsOf);
  return stops.flatMap((targets, at) =>
    (stops[at - 1] ?? []).flatMap((from) => targets.map((to) => new Edge(from.point, to.point as NodeLike, to.route))),
  );
}

/** A graph of agents, functions and tools. Each node's output is the input of the nodes after it. */
export class Workflow extends BaseNode {
  readonly #nodes: BaseNode[] = [];
  readonly #spec: WorkflowSpec;

  constructor(config: WorkflowConfig) {
    super(config);
    refuseOthers(`The workflow "${this.name}"`, config, ["name", "description", "edges", "maxConcurrency"]);
    const made = new Map<NodeLike, BaseNode>();
    const nameOf = (point: Point): string => {
      if (point === START) return START;
      if (typeof point === "string") {
        throw new StepwellError(
          "invalid",
          "WORKFLOW_INVALID",
          `"${point}" is not a node. Give the node itself, or START.`,
        );
      }
      const found = made.get(point) ?? node(point);
      made.set(point, found);
      addNamed(this.#nodes, found, "node");
      return found.name;
    };
    const edges = (config.edges ?? [])
      .flatMap((item) => (item instanceof Edge ? item : edgesOf(item)))
      .map(({ fromNode, toNode, route }) => ({
        from: nameOf(fromNode),
        to: nameOf(toNode),
        routes: route === undefined ? undefined : [route].flat().map(String),
      }));
    this.#spec = { type: "workflow", name: this.name, edges, maxConcurrency: config.maxConcurrency };
  }

  outline(): Outline {
    return { spec: this.#spec, children: this.#nodes };
  }
}

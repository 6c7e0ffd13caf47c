import * as z from "zod";
import { parseDocument } from "../../../core/schema/parse.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import type { Host } from "../../../engine/host/host.ts";
import type { Tool } from "../../../engine/host/tool.ts";
import type { Context } from "../../../engine/sessions/agents/context.ts";
import { refuseOthers } from "../../engines/options.ts";

export type ToolPredicate = (tool: Tool, context: Context) => boolean;

/** Tools that are found when the agent runs. `getTools` is called for each model call, and again for each tool call. */
export abstract class BaseToolset {
  readonly toolFilter: ToolPredicate | string[];

  /** An empty list lets every tool through. */
  constructor(toolFilter: ToolPredicate | string[] = []) {
    if (typeof toolFilter !== "function" && !Array.isArray(toolFilter))
      throw new StepwellError("invalid", "TOOL_INVALID", "A toolset's filter is a list of names, or a function.");
    this.toolFilter = toolFilter;
  }

  abstract getTools(context?: Context): Promise<Tool[]> | Tool[];

  /** A runner calls it when it is closed. */
  close(): Promise<void> | void {}

  protected isToolSelected(tool: Tool, context?: Context): boolean {
    const filter = this.toolFilter;
    return Array.isArray(filter) ? !filter.length || filter.includes(tool.name) : !context || filter(tool, context);
  }
}

export const isToolset = (given: unknown): given is BaseToolset =>
  typeof (given as BaseToolset | undefined)?.getTools === "function";

export interface MCPConnectionParams {
  type: "StreamableHTTPConnectionParams";
  url: string;
  header?: Record<string, string>;
  transportOptions?: { requestInit?: { headers?: Record<string, string> } };
  /** For each tool call, in milliseconds. */
  timeout?: number;
  /** The server's names for the tools that only read. Any other is irreversible. */
  readTools?: string[];
}

const checked = z.object({
  url: z.url({ protocol: /^https?$/ }),
  timeout: z.int().positive().optional(),
  readTools: z.array(z.string()).optional(),
  prefix: z.string().optional(),
});

/** The tools of an MCP server. With a prefix, each is named `PREFIX_NAME`, and a list of names may use either form. */
export class MCPToolset extends BaseToolset {
  readonly #host: Host;
  readonly #ref: string;
  readonly #prefix: string;

  constructor(params: MCPConnectionParams, toolFilter?: ToolPredicate | string[], prefix?: string) {
    super(toolFilter);
    if (params?.type !== "StreamableHTTPConnectionParams") {
      const message =
        'Give an MCPToolset { type: "StreamableHTTPConnectionParams", url }. A step is too short-lived to keep a server on stdio, so serve that one over HTTP.';
      throw new StepwellError("invalid", "OPTION_UNSUPPORTED", message);
    }
    const { url, header, transportOptions, timeout: toolTimeoutMs, readTools } = params;
    refuseOthers("MCPToolset", params, ["type", "url", "header", "transportOptions", "timeout", "readTools"]);
    parseDocument(checked, { url, timeout: toolTimeoutMs, readTools, prefix }, "TOOL_INVALID");
    refuseOthers("transportOptions", transportOptions, ["requestInit"]);
    refuseOthers("requestInit", transportOptions?.requestInit, ["headers"]);
    const headers = { ...header, ...Object.fromEntries(new Headers(transportOptions?.requestInit?.headers)) };
    const toolset = { driver: "mcp" as const, url, headers, toolTimeoutMs, readTools };
    this.#ref = new URL(url).host;
    this.#host = { config: { connections: { [this.#ref]: toolset } }, env: {}, agents: {}, module: {} };
    this.#prefix = prefix ? `${prefix}_` : "";
  }

  async getTools(context?: Context): Promise<Tool[]> {
    const { connectionTools, safeName } = await import("../../../engine/tools/mcp.ts");
    const found = await connectionTools(this.#host, { ref: this.#ref }, "");
    return found.flatMap(({ hostName: _, ...rest }) => {
      const { serverName } = rest;
      const tool = { ...rest, name: safeName(this.#prefix + serverName) };
      const isListed = Array.isArray(this.toolFilter) && this.toolFilter.includes(serverName);
      return isListed || this.isToolSelected(tool, context) ? tool : [];
    });
  }
}

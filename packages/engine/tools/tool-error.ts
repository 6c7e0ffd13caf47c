/** A module may bring its own copy of the package, and with it of this class. */
const BRAND = Symbol.for("stepwell.ToolError");

export interface ToolErrorOptions extends ErrorOptions {
  /** False says that the tool changed nothing, so that the same call may be made again. */
  acted?: boolean;
  /** Fails the run. No model is asked to go on, and the call is not retried. */
  fatal?: boolean;
}

/** What a tool throws when it knows whether it acted, or that the run cannot go on. */
export class ToolError extends Error {
  override readonly name: string = "ToolError";
  readonly acted: boolean | undefined;

  readonly fatal: boolean;

  constructor(message: string, { acted, fatal = false, ...options }: ToolErrorOptions = {}) {
    super(message, options);
    this.acted = acted;
    this.fatal = fatal;
    Object.defineProperty(this, BRAND, { value: true });
  }
}

/** Thrown by the engine's own tools for a call that went out and got no answer that could be read. */
export class LostReply extends Error {}

/** Statuses that a gateway sends for a server which may have the request, and has not answered. */
export const isGatewayError = (status: unknown): boolean => status === 502 || status === 504;

/** How Node, undici and the common HTTP clients say that a request was sent and its answer did not come. */
const LOST_CODES = /^(ECONNRESET|ECONNABORTED|EPIPE|E(SOCKET)?TIMEDOUT|UND_ERR_(SOCKET|(HEADERS|BODY)_TIMEOUT))$/;
const MAX_CAUSES = 8;

type Thrown = Partial<Record<"code" | "name" | "syscall" | "status" | "statusCode" | "cause", unknown>> & {
  response?: { status?: unknown; statusCode?: unknown };
};

function showsLostReply({ code, name, syscall, status, statusCode, response }: Thrown): boolean {
  if (syscall === "connect") return false;
  const statuses = [status, statusCode, response?.status, response?.statusCode];
  return LOST_CODES.test(String(code)) || /^(Timeout|Abort)Error$/.test(String(name)) || statuses.some(isGatewayError);
}

const asToolError = (thrown: unknown): Partial<ToolError> =>
  typeof thrown === "object" && thrown && BRAND in thrown ? (thrown as unknown as ToolError) : {};

export const isFatal = (thrown: unknown): boolean => asToolError(thrown).fatal === true;

/** What a throw says of the call's effect. "unknown" means that not even the tool has had an answer. */
export function effectOfThrow(thrown: unknown): "none" | "possible" | "unknown" {
  const { acted } = asToolError(thrown);
  if (acted !== undefined) return acted ? "possible" : "none";
  let error = thrown as Thrown | undefined;
  for (let depth = 0; error && depth < MAX_CAUSES; depth++, error = error.cause as Thrown | undefined)
    if (error instanceof LostReply || showsLostReply(error)) return "unknown";
  return "possible";
}

/** Some SDKs throw plain objects. Only the message is taken, since the rest can hold a request and its credentials. */
export function describeThrown(thrown: unknown): string {
  if (typeof thrown !== "object" || thrown === null) return String(thrown);
  return "message" in thrown && typeof thrown.message === "string"
    ? thrown.message
    : "it threw an object with no message.";
}

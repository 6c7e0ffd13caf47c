import { parseDocument } from "../../../core/schema/parse.ts";
import type {
  Content,
  Event,
  EventActions,
  Fields,
  Part,
  ToolConfirmation,
} from "../../../core/sessions/event-schema.ts";
import { createEventActions } from "../../../core/sessions/events.ts";
import type { SessionKey } from "../../../core/sessions/turn.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import { own } from "../../../core/values/json.ts";
import { type SearchMemoryResponse, searchMemory } from "../memory/memory.ts";
import { artifactUpload, listArtifactKeys, loadArtifact, saveArtifact } from "../store/artifacts.ts";
import { credential, loadCredential, saveCredential } from "../store/credentials.ts";
import { readRecent } from "../store/history.ts";
import { label, type Store } from "../store/keys.ts";
import { holdSession } from "../store/session-head.ts";
import type { Session } from "../store/sessions.ts";

/** A session's state as code sees it. Writes go into a delta, which is stored with the next event. */
export class State {
  static readonly APP_PREFIX = "app:";
  static readonly USER_PREFIX = "user:";
  static readonly TEMP_PREFIX = "temp:";
  readonly #stored: Fields;
  readonly #delta: Fields;

  constructor(stored: Fields = {}, delta: Fields = {}) {
    this.#stored = stored;
    this.#delta = delta;
  }

  get<T>(key: string, fallback?: T): T | undefined {
    return this.has(key) ? (own(Object.hasOwn(this.#delta, key) ? this.#delta : this.#stored, key) as T) : fallback;
  }

  has(key: string): boolean {
    return Object.hasOwn(this.#delta, key) || Object.hasOwn(this.#stored, key);
  }

  set(key: string, value: unknown): void {
    if (key === "__proto__") throw new StepwellError("invalid", "STATE_INVALID", "Rename the state key __proto__.");
    // JSON would drop undefined, and the old value would come back.
    this.#delta[key] = value ?? null;
  }

  update(delta: Fields): void {
    for (const [key, value] of Object.entries(delta)) this.set(key, value);
  }

  hasDelta(): boolean {
    return Object.keys(this.#delta).length > 0;
  }

  toRecord(): Fields {
    return { ...this.#stored, ...this.#delta };
  }
}

export interface InvocationContext {
  /** The id of the turn's run. */
  invocationId: string;
  appName: string;
  userId: string;
  /** Its state includes the turn's `temp:` keys. Its events go back as far as the turn's models can see. */
  session: Session;
  agent: { name: string; description?: string };
  branch?: string;
  userContent?: Content;
  runConfig: Fields;
  abortSignal: AbortSignal;
}

export interface AuthConfig {
  credentialKey: string;
  authScheme?: unknown;
  rawAuthCredential?: Fields;
  exchangedAuthCredential?: Fields;
}

/** What callbacks, plugins, function nodes and tools get in a conversation. */
export class Context {
  readonly invocationContext: InvocationContext;
  readonly actions: EventActions = createEventActions();
  readonly state: State;
  functionCallId?: string;
  /** The user's answer, when the tool runs again after asking for confirmation. */
  toolConfirmation?: ToolConfirmation;
  /** Set by a function node to choose its outgoing edges. */
  route?: string | number | boolean | (string | number | boolean)[];
  readonly #store: Store;
  readonly #key: SessionKey;
  readonly #home: string;
  readonly #credentials = new Map<string, Fields>();

  constructor(store: Store, invocationContext: InvocationContext, home: string) {
    this.#home = home;
    const { appName, userId, session } = invocationContext;
    this.invocationContext = invocationContext;
    this.state = new State(session.state, this.actions.stateDelta);
    this.#store = store;
    this.#key = { appName, userId, sessionId: session.id };
  }

  /** Every credential that code has had from this context, so that it can be kept out of what the code returns. */
  static credentialsSeen(context: Context): Fields[] {
    return [...context.#credentials.values()];
  }

  get invocationId(): string {
    return this.invocationContext.invocationId;
  }

  get userId(): string {
    return this.#key.userId;
  }

  get sessionId(): string {
    return this.#key.sessionId;
  }

  get agentName(): string {
    return this.invocationContext.agent.name;
  }

  get userContent(): Content | undefined {
    return this.invocationContext.userContent;
  }

  get abortSignal(): AbortSignal {
    return this.invocationContext.abortSignal;
  }

  async saveArtifact(filename: string, artifact: Part): Promise<number> {
    const upload = parseDocument(
      artifactUpload.extend({ filename: label }),
      { filename, artifact },
      "ARTIFACT_INVALID",
    );
    await holdSession(this.#store, { key: this.#key, home: this.#home });
    const version = await saveArtifact(this.#store, { ...this.#key, ...upload }, { session: this.#home });
    this.actions.artifactDelta[filename] = version;
    return version;
  }

  loadArtifact(filename: string, version?: number): Promise<Part | undefined> {
    return loadArtifact(this.#store, { ...this.#key, filename, version });
  }

  listArtifacts(): Promise<string[]> {
    return listArtifactKeys(this.#store, this.#key);
  }

  /** The session's stored events, as far back as 32 MB. */
  async loadEvents(): Promise<Event[]> {
    const { value: head } = await holdSession(this.#store, { key: this.#key, home: this.#home });
    return readRecent(this.#store, head, () => false);
  }

  searchMemory(query: string): Promise<SearchMemoryResponse> {
    return searchMemory(this.#store, { ...this.#key, query });
  }

  async loadCredential(config: AuthConfig): Promise<Fields | undefined> {
    const credentialKey = keyIn(config);
    const found = await loadCredential(this.#store, { ...this.#key, credentialKey });
    if (found) this.#credentials.set(credentialKey, found);
    return found;
  }

  async saveCredential(config: AuthConfig): Promise<void> {
    const value = credentialIn(config);
    this.#credentials.set(keyIn(config), value);
    await saveCredential(this.#store, { ...this.#key, credentialKey: config.credentialKey }, value);
  }

  /** The credential that the user sent in answer to `requestCredential`. */
  getAuthResponse(config: AuthConfig): Fields | undefined {
    return this.#credentials.get(keyIn(config));
  }

  /** Ends the turn with a request to the user. The tool runs again once it is answered. */
  requestCredential(config: AuthConfig): void {
    const [credentialKey, { authScheme }] = [keyIn(config), config];
    this.actions.requestedAuthConfigs[this.#callId("requestCredential")] = { credentialKey, authScheme };
  }

  /** Ends the turn with a request to the user. The tool runs again once it is confirmed. */
  requestConfirmation({ hint = "", payload }: { hint?: string; payload?: unknown } = {}): void {
    this.actions.requestedToolConfirmations[this.#callId("requestConfirmation")] = { hint, confirmed: false, payload };
  }

  #callId(method: string): string {
    if (this.functionCallId) return this.functionCallId;
    throw new StepwellError("invalid", "NOT_A_TOOL_CALL", `Call ${method} only from a tool or a tool callback.`);
  }
}

function keyIn(config: AuthConfig | undefined): string {
  if (typeof config?.credentialKey === "string" && config.credentialKey) return config.credentialKey;
  throw new StepwellError("invalid", "CREDENTIAL_INVALID", 'Name the credential as in { credentialKey: "crm" }.');
}

export const credentialIn = (config: Partial<AuthConfig>): Fields =>
  parseDocument(credential, config.exchangedAuthCredential ?? config.rawAuthCredential, "CREDENTIAL_INVALID");

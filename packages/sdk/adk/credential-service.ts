import type { Fields } from "../../core/sessions/event-schema.ts";
import { type AuthConfig, type Context, credentialIn } from "../../engine/sessions/agents/context.ts";
import type { UserKey } from "../../engine/sessions/store/keys.ts";
import { route } from "../engines/api.ts";
import { Service } from "./service.ts";

const pathOf = ({ credentialKey }: AuthConfig, { appName, userId }: UserKey): string =>
  route`/v1/credentials/${appName}/${userId}/${credentialKey}`;

/** Credentials go in from anywhere, and come out only in a tool's context: no route gives one back. */
export class CredentialService extends Service {
  async saveCredential(config: AuthConfig, owner: UserKey | Context): Promise<void> {
    if ("invocationContext" in owner) return owner.saveCredential(config);
    await this.write("PUT", pathOf(config, owner), { credential: credentialIn(config) });
  }

  loadCredential(config: AuthConfig, context: Context): Promise<Fields | undefined> {
    return context.loadCredential(config);
  }

  async deleteCredential(config: AuthConfig, owner: UserKey): Promise<void> {
    await this.write("DELETE", pathOf(config, owner));
  }
}

export class InMemoryCredentialService extends CredentialService {}

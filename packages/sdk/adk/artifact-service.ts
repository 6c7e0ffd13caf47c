import type { Part } from "../../core/sessions/event-schema.ts";
import type { SessionKey } from "../../core/sessions/turn.ts";
import type {
  ArtifactKey,
  ArtifactVersion,
  LoadArtifactRequest,
  SaveArtifactRequest,
} from "../../engine/sessions/store/artifacts.ts";
import { route } from "../engines/api.ts";
import { Service, sessionPath, unlessMissing } from "./service.ts";

const pathOf = (key: ArtifactKey): string => sessionPath(key) + route`/artifacts/${key.filename}`;

/** A filename that starts with `user:` is shared by all of that user's sessions. */
export class ArtifactService extends Service {
  async saveArtifact({ artifact, customMetadata, ...key }: SaveArtifactRequest): Promise<number> {
    const body = { artifact, customMetadata };
    return (await this.write<{ version: number }>("POST", pathOf(key), body)).version;
  }

  async loadArtifact({ version, ...key }: LoadArtifactRequest): Promise<Part | undefined> {
    return unlessMissing("ARTIFACT_NOT_FOUND", this.api.request<Part>("GET", pathOf(key), { query: { version } }));
  }

  async listArtifactKeys(key: SessionKey): Promise<string[]> {
    return (await this.api.request<{ filenames: string[] }>("GET", `${sessionPath(key)}/artifacts`)).filenames;
  }

  async deleteArtifact(key: ArtifactKey): Promise<void> {
    await this.write("DELETE", pathOf(key));
  }

  async listArtifactVersions(key: ArtifactKey): Promise<ArtifactVersion[]> {
    return (await this.api.request<{ versions: ArtifactVersion[] }>("GET", `${pathOf(key)}/versions`)).versions;
  }

  async listVersions(key: ArtifactKey): Promise<number[]> {
    return (await this.listArtifactVersions(key)).map(({ version }) => version);
  }

  async getArtifactVersion({ version, ...key }: LoadArtifactRequest): Promise<ArtifactVersion | undefined> {
    return (await this.listArtifactVersions(key)).findLast((one) => version === undefined || one.version === version);
  }
}

export class InMemoryArtifactService extends ArtifactService {}

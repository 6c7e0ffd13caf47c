import {
  DeleteObjectsCommand,
  GetObjectCommand,
  NoSuchKey,
  PutObjectCommand,
  paginateListObjectsV2,
  S3Client,
  type S3ClientConfig,
} from "@aws-sdk/client-s3";
import { getSignedUrl } from "@aws-sdk/s3-request-presigner";
import { StepwellError } from "../core/values/errors.ts";
import type { Blobs } from "../engine/host/ports.ts";
import { timeouts } from "./client.ts";

export interface Bucket extends Blobs {
  /** A URL at which whoever holds it can read this one blob for five minutes. */
  share(key: string): Promise<string>;
}

function storeError(error: unknown): never {
  if (error instanceof StepwellError) throw error;
  throw new StepwellError("unavailable", "STORE_UNAVAILABLE", `S3 failed (${(error as Error).name}). Try again.`);
}

export function s3Blobs(Bucket: string, config: S3ClientConfig = {}): Bucket {
  const { put, get, clear, share } = bucketOf(Bucket, new S3Client({ ...timeouts(20_000), ...config }));
  return {
    put: (key, bytes) => put(key, bytes).catch(storeError),
    get: (key) => get(key).catch(storeError),
    clear: (folder) => clear(folder).catch(storeError),
    share,
  };
}

function bucketOf(Bucket: string, client: S3Client): Bucket {
  return {
    async put(Key, Body) {
      await client.send(new PutObjectCommand({ Bucket, Key, Body }));
    },

    async get(Key) {
      try {
        const { Body } = await client.send(new GetObjectCommand({ Bucket, Key }));
        return await Body?.transformToByteArray();
      } catch (error) {
        if (error instanceof NoSuchKey) return undefined;
        throw error;
      }
    },

    async clear(folder) {
      // A page holds at most 1,000 keys, which is as many as one delete takes.
      for await (const { Contents } of paginateListObjectsV2({ client }, { Bucket, Prefix: `${folder}/` })) {
        if (!Contents?.length) continue;
        const Delete = { Objects: Contents.map(({ Key }) => ({ Key })), Quiet: true };
        // S3 answers 200 even when it deleted nothing.
        const [kept] = (await client.send(new DeleteObjectsCommand({ Bucket, Delete }))).Errors ?? [];
        if (kept)
          throw new StepwellError(
            "unavailable",
            "STORE_UNAVAILABLE",
            `S3 did not delete ${kept.Key} (${kept.Code}). Try again.`,
          );
      }
    },

    share: (Key) => getSignedUrl(client, new GetObjectCommand({ Bucket, Key }), { expiresIn: 300 }),
  };
}

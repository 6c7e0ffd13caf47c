import { Api, type ApiOptions } from "./api.ts";
import { ApiEngine } from "./api-engine.ts";

/** A deployment, or `stepwell serve`. */
export class RemoteExecutionEngine extends ApiEngine {
  constructor(options: ApiOptions) {
    super("remote", new Api(options));
  }
}

import { LIVE_STAGE } from "../packages/aws/deployment.ts";
import type { Sockets } from "./live.ts";
import type { StepwellOptions } from "./public.d.ts";
import { transformed } from "./transform.ts";

/** AWS's managed policies CachingDisabled and AllViewerExceptHostHeader. Both origins know only their own host names. */
const NO_CACHE = "4135ea2d-6df8-44a3-9df3-4b5a84be39ad";
const ALL_BUT_HOST = "b689b0a8-53d0-40ab-baf2-68738e2966ac";

export const domainNameOf = ({ domain }: StepwellOptions): $util.Output<string> | undefined =>
  domain ? $util.output(domain).apply((given) => (typeof given === "string" ? given : given.name)) : undefined;

const origin = (originId: string, url: $util.Output<string>): aws.types.input.cloudfront.DistributionOrigin => ({
  originId,
  domainName: url.apply((address) => new URL(address).host),
  customOriginConfig: {
    httpPort: 80,
    httpsPort: 443,
    originProtocolPolicy: "https-only",
    originSslProtocols: ["TLSv1.2"],
    originReadTimeout: 60,
  },
});

const passingTo = (targetOriginId: string): aws.types.input.cloudfront.DistributionDefaultCacheBehavior => ({
  targetOriginId,
  // A redirect would come after a key had been sent in the clear, and would hide that.
  viewerProtocolPolicy: "https-only",
  allowedMethods: ["DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT"],
  cachedMethods: ["GET", "HEAD"],
  cachePolicyId: NO_CACHE,
  originRequestPolicyId: ALL_BUT_HOST,
  compress: false,
});

/** One distribution that caches nothing, errors included: the sockets under their stage's path, and the API under the rest. */
export const createDomain = (
  api: sst.aws.Function,
  sockets: Sockets,
  { domain, transform }: StepwellOptions,
): sst.aws.Cdn =>
  new sst.aws.Cdn(
    ...transformed<sst.aws.CdnArgs>(transform?.cdn, "StepwellCdn", {
      domain,
      origins: [origin("api", api.url), origin("sockets", sockets.url)],
      defaultCacheBehavior: passingTo("api"),
      orderedCacheBehaviors: [{ pathPattern: `/${LIVE_STAGE}`, ...passingTo("sockets") }],
      customErrorResponses: [400, 403, 404, 405, 414, 500, 501, 502, 503, 504].map((errorCode) => ({
        errorCode,
        errorCachingMinTtl: 0,
      })),
    }),
  );

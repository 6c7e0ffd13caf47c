// What AWS would answer to Pulumi: the state of a new resource, and the results of look-ups.
const region = process.env.AWS_REGION;
const account = "123456789012";

const arnOf = (type, name) =>
  ({
    "aws:cloudwatch/logGroup:LogGroup": `arn:aws:logs:${region}:${account}:log-group:${name}`,
    "aws:dynamodb/table:Table": `arn:aws:dynamodb:${region}:${account}:table/${name}`,
    "aws:iam/role:Role": `arn:aws:iam::${account}:role/${name}`,
    "aws:lambda/function:Function": `arn:aws:lambda:${region}:${account}:function:${name}`,
    "aws:s3/bucket:Bucket": `arn:aws:s3:::${name}`,
    "aws:sfn/stateMachine:StateMachine": `arn:aws:states:${region}:${account}:stateMachine:${name}`,
  })[type] ?? `arn:aws:${type.split(/[:/]/)[1]}:${region}:${account}:${name}`;

const statement = ({ effect = "Allow", actions, resources, principals, conditions }) => ({
  Effect: effect,
  Action: actions,
  Resource: resources,
  Principal: principals,
  Condition: conditions,
});

const INVOKES = {
  getRegion: () => ({ name: region, region, id: region }),
  getPartition: () => ({ partition: "aws", dnsSuffix: "amazonaws.com" }),
  getCallerIdentity: () => ({ accountId: account }),
  getDefaultTags: () => ({ tags: {} }),
  getAvailabilityZones: () => ({ names: [`${region}a`, `${region}b`] }),
  // A subnet's name says where its default route leads.
  getSubnet: () => ({ vpcId: "vpc-1" }),
  getRouteTables: ({ filters: [{ name, values }] }) => ({ ids: name === "association.subnet-id" ? values : [] }),
  getRouteTable: ({ routeTableId }) => ({
    routes: [
      {
        cidrBlock: "0.0.0.0/0",
        ...(routeTableId.includes("nat") ? { natGatewayId: "nat-1" } : { gatewayId: "igw-1" }),
      },
    ],
  }),
  getPolicyDocument: (inputs) => ({
    ...inputs,
    json: JSON.stringify({ Version: "2012-10-17", Statement: inputs.statements.map(statement) }),
  }),
};

export const answerTo = ({ token, inputs }) => INVOKES[token.split(":").at(-1)](inputs);

export function stateOf({ type, name, inputs }) {
  const id = inputs.name ?? inputs.bucket ?? name;
  const state = { name: id, bucket: id, arn: arnOf(type, id), functionUrl: `https://${name}.invalid/`, ...inputs };
  if (type === "aws:lambda/function:Function") state.invokeArn = `${state.arn}/invocations`;
  if (type === "aws:cloudfront/distribution:Distribution") state.domainName = "cdn.invalid";
  if (type.endsWith(":DistributionDeploymentWaiter") || type.includes("dynamic")) state.isDone = true;
  if (type.endsWith(":RandomBytes")) state.base64 = Buffer.alloc(32).toString("base64");
  if (type === "aws:apigatewayv2/api:Api") {
    state.apiEndpoint = `wss://${name}.invalid`;
    state.executionArn = `arn:aws:execute-api:${region}:${account}:${name}`;
  }
  return { id, state };
}

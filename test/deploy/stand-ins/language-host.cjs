// Stands in for Pulumi's Node language host. It only starts the real SDK's runner.
// Usage: node language-host.cjs PLATFORM … ENGINE_ADDRESS
const { spawn } = require("node:child_process");
const { createRequire } = require("node:module");

const fromPlatform = createRequire(`${process.argv[2]}/package.json`);
const grpc = fromPlatform("@grpc/grpc-js");
const messages = fromPlatform("@pulumi/pulumi/proto/language_pb");
const { PluginInfo } = fromPlatform("@pulumi/pulumi/proto/plugin_pb");
const { LanguageRuntimeService } = fromPlatform("@pulumi/pulumi/proto/language_grpc_pb");

function run({ request }, reply) {
  const { monitorAddress, organization, project, stack, pwd, program, configMap, dryrun } = request.toObject();
  const settings = { monitor: monitorAddress, engine: process.argv.at(-1), organization, project, stack, pwd };
  const flags = Object.entries({ ...settings, "dry-run": dryrun }).map(([name, value]) => `--${name}=${value}`);
  const runner = spawn(process.execPath, [fromPlatform.resolve("@pulumi/pulumi/cmd/run"), ...flags, program], {
    env: { ...process.env, PULUMI_CONFIG: JSON.stringify(Object.fromEntries(configMap)) },
    stdio: "inherit",
  });
  runner.on("exit", (status) => reply(null, new messages.RunResponse().setError(status ? `Exit ${status}.` : "")));
}

const server = new grpc.Server();
server.addService(LanguageRuntimeService, {
  run,
  getPluginInfo: (_, reply) => reply(null, new PluginInfo()),
  getRequiredPlugins: (_, reply) => reply(null, new messages.GetRequiredPluginsResponse()),
});
// The engine reads the port from the first line.
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (_, port) => console.log(String(port)));

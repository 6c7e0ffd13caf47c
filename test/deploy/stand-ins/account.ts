import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, linkSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { startMoto } from "../../aws/stand-ins/moto.ts";
import { awsEnv, CACHE, ROOT, SST_PLATFORM } from "../../aws/stand-ins/tools.ts";
import { folderWith } from "../../support/cli.ts";

export const TOOLS = join(CACHE, "deploy");
const CLOSED = "http://127.0.0.1:9";

export type Asked = { action: "create" | "update" | "delete"; type: string; name: string; inputs: any };

const versionOf = (name: string) =>
  JSON.parse(readFileSync(join(SST_PLATFORM, "node_modules/@pulumi", name, "package.json"), "utf8")).version;

function script(file: string, body: string) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, `#!/usr/bin/env bash\n${body}\n`, { mode: 0o755 });
}

/** Puts the engine and the plugins where `sst` would have downloaded them. */
function fillHome(home: string) {
  const sst = join(home, ".config/sst");
  const node = (file: string) => `exec "${process.execPath}" "${join(import.meta.dirname, file)}" "${SST_PLATFORM}"`;
  script(join(home, "bin/pulumi-language-nodejs"), `${node("language-host.cjs")} "$@"`);
  for (const name of ["aws", "random"]) {
    const folder = join(sst, `plugins/resource-${name}-v${versionOf(name)}`);
    script(join(folder, `pulumi-resource-${name}`), `${node("provider.mjs")} ${name} "$@"`);
  }
  // Dynamic resources wait for CloudFront and the like. Their provider is the same recorder.
  script(join(home, "bin/pulumi-resource-pulumi-nodejs"), `${node("provider.mjs")} pulumi "$@"`);
  // The engine looks for its language host beside itself.
  linkSync(join(TOOLS, "bin/pulumi"), join(home, "bin/pulumi"));
  const pulumi = `"${home}/bin/pulumi"`;
  // conda-forge's Pulumi is older than SST's. It makes a stack with no snapshot, which `sst` cannot read.
  script(
    join(sst, "bin/pulumi"),
    `[ "$1 $2" = "stack init" ] || exec ${pulumi} "$@"
${pulumi} "$@" && ${pulumi} stack export --stack "$3" | ${pulumi} stack import --stack "$3"`,
  );
}

/** A project as it is after `npm install` and `sst install`. */
function install(project: string, checkout: string) {
  mkdirSync(join(project, "node_modules"));
  symlinkSync(checkout, join(project, "node_modules/stepwell"));
  symlinkSync(join(ROOT, "node_modules/sst"), join(project, "node_modules/sst"));
  const platform = join(project, ".sst/platform");
  cpSync(SST_PLATFORM, platform, { recursive: true, filter: (file) => file !== join(SST_PLATFORM, "node_modules") });
  symlinkSync(join(SST_PLATFORM, "node_modules"), join(platform, "node_modules"));
  const lock = [{ name: "aws", package: "@pulumi/aws", alias: "aws", version: versionOf("aws") }];
  writeFileSync(join(project, ".sst/provider-lock.json"), JSON.stringify(lock));
}

/** An empty account on moto, and a project from which the real CLI, `sst` and Pulumi's engine deploy to it. */
export async function openAccount(files: Record<string, unknown>, checkout = ROOT) {
  mkdirSync(join(TOOLS, "work"), { recursive: true });
  const work = mkdtempSync(join(TOOLS, "work/"));
  const [home, log] = [join(work, "home"), join(work, "asked.jsonl")];
  const project = folderWith({ "package.json": { type: "module" }, ...files }, join(work, "project"));
  fillHome(home);
  install(project, checkout);
  const moto = await startMoto();
  const env = {
    ...awsEnv(moto.url),
    PATH: `${home}/bin:${dirname(process.execPath)}:/usr/bin:/bin`,
    HOME: home,
    RESOURCE_LOG: log,
    // Whatever is not for loopback goes to a closed port.
    ...{ HTTP_PROXY: CLOSED, HTTPS_PROXY: CLOSED, NO_PROXY: "127.0.0.1,localhost", NPM_CONFIG_REGISTRY: CLOSED },
    ...{ NO_COLOR: "1", DO_NOT_TRACK: "1", SST_SKIP_DEPENDENCY_CHECK: "1", SST_NO_BUN: "1" },
    ...{ PULUMI_SKIP_UPDATE_CHECK: "true", PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true" },
  };

  async function stepwell(args: string, more = {}) {
    writeFileSync(log, "");
    const child = spawn(process.execPath, [join(checkout, "dist/cli.js"), ...args.split(" ")], {
      cwd: project,
      env: { ...env, ...more },
      stdio: ["ignore", "pipe", "pipe"],
    });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
    const [status] = await once(child, "close");
    const lines = readFileSync(log, "utf8").split("\n").filter(Boolean);
    return { status, output, asked: lines.map((line) => JSON.parse(line) as Asked) };
  }

  function close() {
    moto.stop();
    rmSync(work, { recursive: true, force: true });
  }
  return { project, work, endpoint: moto.url, stepwell, close };
}

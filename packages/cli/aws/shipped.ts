import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { cp, mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";
import type { Architecture, Shipping } from "../../aws/deployment.ts";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { findPackage } from "./installed.ts";

/** How npm and an ELF file's header name each of Lambda's processors. */
const PROCESSORS = { arm64: { cpu: "arm64", machine: 183 }, x86_64: { cpu: "x64", machine: 62 } };

const refuse = (message: string): StepwellError => new StepwellError("invalid", "BUNDLE_FAILED", message);

const manifestIn = async (folder: string): Promise<{ version: string; dependencies?: Record<string, string> }> =>
  JSON.parse(await readFile(path.join(folder, "package.json"), "utf8"));

/** The version that the project has, from wherever it has it. */
async function specOf(name: string, root: string): Promise<string> {
  const folder = findPackage(name, root);
  if (!folder) throw refuse(`install names ${name}, which is not installed. Run \`npm install ${name}\`.`);
  const declared = (await manifestIn(root).catch(() => undefined))?.dependencies?.[name] ?? "";
  if (declared.startsWith("file:")) return `file:${path.resolve(root, declared.slice("file:".length))}`;
  return /[:/]/.test(declared) ? declared : (await manifestIn(folder)).version;
}

/** An add-on that npm has compiled here would fail only when a tool first loads it. */
async function checkAddOns(folder: string, architecture: Architecture): Promise<void> {
  const fits = new Map<string, boolean>();
  for (const file of await readdir(folder, { recursive: true })) {
    const owner = /.*node_modules[/\\]((?:@[^/\\]+[/\\])?[^/\\]+)[/\\].*\.node$/.exec(file)?.[1];
    if (!owner) continue;
    const head = await readFile(path.join(folder, file));
    const isFit = head.toString("latin1", 1, 4) === "ELF" && head.readUInt16LE(18) === PROCESSORS[architecture].machine;
    fits.set(owner, isFit || fits.get(owner) === true);
  }
  const unfit = [...fits].flatMap(([name, isFit]) => (isFit ? [] : name));
  if (unfit.length)
    throw refuse(
      `${unfit.join(", ")} has no build for Linux on ${architecture}. Deploy from such a machine, or set architecture to this one's.`,
    );
}

async function installPackages(
  root: string,
  folder: string,
  { install = [], architecture = "arm64" }: Shipping,
): Promise<void> {
  const dependencies = Object.fromEntries(
    await Promise.all(install.map(async (name) => [name, await specOf(name, root)])),
  );
  await writeFile(path.join(folder, "package.json"), JSON.stringify({ dependencies }));
  if (existsSync(path.join(root, ".npmrc"))) await cp(path.join(root, ".npmrc"), path.join(folder, ".npmrc"));
  const { cpu } = PROCESSORS[architecture];
  const flags = [
    "--os=linux",
    `--cpu=${cpu}`,
    "--libc=glibc",
    "--force",
    "--install-links",
    "--no-bin-links",
    "--no-audit",
    "--no-fund",
  ];
  // Install scripts that download a build go by these.
  const env = {
    ...process.env,
    npm_config_platform: "linux",
    npm_config_arch: cpu,
    npm_config_target_platform: "linux",
    npm_config_target_arch: cpu,
  };
  await promisify(execFile)("npm", ["install", ...flags], {
    cwd: folder,
    env,
    shell: process.platform === "win32",
  }).catch((error: unknown) => {
    throw refuse(`${install.join(", ")} could not be installed for Lambda: ${messageOf(error)}`);
  });
  await checkAddOns(folder, architecture);
}

/** Puts what esbuild cannot bundle beside each function that loads the module. `scratch` is a folder for npm. */
export async function ship(root: string, scratch: string, functions: string[], shipping: Shipping): Promise<void> {
  if (shipping.install?.length) {
    await mkdir(scratch, { recursive: true });
    await installPackages(root, scratch, shipping);
    for (const folder of functions)
      await cp(path.join(scratch, "node_modules"), path.join(folder, "node_modules"), { recursive: true });
  }
  for (const { from, to = from } of shipping.copyFiles ?? []) {
    if (!existsSync(path.resolve(root, from)))
      throw refuse(`copyFiles names ${from}, which does not exist. Paths are from the project's root.`);
    if (path.isAbsolute(to) || /^\.\.([/\\]|$)/.test(path.normalize(to)))
      throw refuse(`copyFiles would put ${from} outside the function. Give it a \`to\` with no "..".`);
    for (const folder of functions)
      await cp(path.resolve(root, from), path.join(folder, to), { recursive: true, dereference: true });
  }
}

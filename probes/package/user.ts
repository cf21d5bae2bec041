// A user's own npm installation of OpenClaw, in the image of images/package.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { causeIn } from "../lib/cause.ts";
import { writeFiles } from "../lib/files.ts";
import { NO_IMPORT_CACHE, OpenClaw } from "../lib/openclaw.ts";
import { APP } from "../lib/version.ts";

export const TARBALL = "/opt/package/openclaw.tgz";
export const PREFIX = join(homedir(), ".npm-global");

/** The job's user, with a prefix of their own. Their npm takes every package from the image's cache. */
export function user(): OpenClaw {
  assert.notEqual(process.getuid?.(), 0, "the job runs as root");
  const settings = [`prefix=${PREFIX}`, "cache=/opt/package/npm-cache", "offline=true"];
  writeFiles(homedir(), { ".npmrc": `${settings.join("\n")}\n` });
  const PATH = `${PREFIX}/bin:${process.env.PATH}`;
  const claw = OpenClaw.withLogins({ ...NO_IMPORT_CACHE, PATH });
  claw.cli = join(PREFIX, "bin/openclaw");
  return claw;
}

export function installPackage({ env, home }: OpenClaw): void {
  const args = ["install", "--global", "--no-audit", "--no-fund", TARBALL];
  const { status, stdout, stderr } = spawnSync("npm", args, { env, cwd: home, encoding: "utf8" });
  console.log(stdout + stderr);
  assert.equal(status, 0, causeIn(stderr, `npm exited with ${status}`));
}

export function installedVersion(claw: OpenClaw): string {
  return JSON.parse(readFileSync(join(root(claw), "package.json"), "utf8")).version;
}

/** Two builds can have one version, so the version alone does not tell. */
export function assertSubjectInstalled(claw: OpenClaw): void {
  const build = (dir: string) => readFileSync(join(dir, "dist/build-info.json"), "utf8");
  const installed = build(root(claw));
  assert.equal(installed, build(APP), `another build is installed: ${installed}`);
}

/** `provider` holds the flags that choose a model provider. */
export async function onboard(claw: OpenClaw, provider: string[]): Promise<void> {
  const skips = ["channels", "daemon", "health", "skills", "ui"].map((part) => `--skip-${part}`);
  await claw.run(["onboard", "--non-interactive", "--accept-risk", ...skips, ...provider]);
}

/** The token that onboarding made, so that a gateway starts on the config as the user has it. */
export function gatewayToken(claw: OpenClaw): string {
  const token = claw.readConfig<{ gateway?: { auth?: { token?: unknown } } }>().gateway?.auth
    ?.token;
  assert.ok(typeof token === "string", "the config has no gateway.auth.token");
  return token;
}

function root(claw: OpenClaw): string {
  return dirname(realpathSync(claw.cli));
}

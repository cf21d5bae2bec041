// A user's own npm installation of OpenClaw, in the image of images/package.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { homedir } from "node:os";
import { join } from "node:path";
import { causeIn } from "../lib/cause.ts";
import { writeFiles } from "../lib/files.ts";
import { NO_PRELOADS, OpenClaw } from "../lib/openclaw.ts";
import { APP, buildInfo } from "../lib/version.ts";

export const TARBALL = "/opt/package/openclaw.tgz";
export const PREFIX = join(homedir(), ".npm-global");

/** The job's user, with a prefix of their own. Their npm takes every package from the image's cache. */
export function user(): OpenClaw {
  assert.notEqual(process.getuid?.(), 0, "the job runs as root");
  const settings = [`prefix=${PREFIX}`, "cache=/opt/package/npm-cache", "offline=true"];
  writeFiles(homedir(), { ".npmrc": `${settings.join("\n")}\n` });
  const PATH = `${PREFIX}/bin:${process.env.PATH}`;
  const claw = OpenClaw.withLogins({ ...NO_PRELOADS, PATH });
  claw.cli = join(PREFIX, "bin/openclaw");
  return claw;
}

export function installPackage({ env, home }: OpenClaw): void {
  const args = ["install", "--global", "--no-audit", "--no-fund", TARBALL];
  const { status, stdout, stderr } = spawnSync("npm", args, { env, cwd: home, encoding: "utf8" });
  console.log(stdout + stderr);
  assert.equal(status, 0, causeIn(stderr, `npm exited with ${status}`));
}

export function assertSubjectInstalled(claw: OpenClaw): void {
  const installed = buildInfo(claw.root);
  assert.equal(installed, buildInfo(APP), `another build is installed: ${installed}`);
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

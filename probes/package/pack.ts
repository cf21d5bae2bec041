// Makes the checkout's npm package with the checkout's own script.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT, runInCheckout } from "../lib/checkout.ts";
import { flagEnv } from "../lib/env.ts";
import type { Env } from "../lib/openclaw.ts";
import { note } from "../lib/steps.ts";
import { APP } from "../lib/version.ts";

export const PACKING_SCRIPT = "scripts/package-openclaw-for-docker.mjs";

/** recipes/package.yaml keeps what is in it. */
const OUTPUT = join(CHECKOUT, ".artifacts/package");
const FILE = "openclaw.tgz";

export function canPack(): boolean {
  return existsSync(join(CHECKOUT, PACKING_SCRIPT));
}

/** Gives the package's path. `env` is that of a checkout that was prepared without `dist`. */
export async function pack(env: Env): Promise<string> {
  const command = [process.execPath, PACKING_SCRIPT, "--output-dir", OUTPUT, "--output-name", FILE];
  if (!flagEnv("OCDOCK_PACKAGE_BUILD", false)) {
    // A copy, since npm packs no links and the script writes into `dist`.
    execFileSync("cp", ["-RP", join(APP, "dist"), CHECKOUT]);
    command.push("--skip-build");
    note("the package has the image's dist; OCDOCK_PACKAGE_BUILD=1 builds it as for publishing");
  }
  const { cause } = await runInCheckout(command, env);
  assert.ok(!cause, cause);
  return join(OUTPUT, FILE);
}

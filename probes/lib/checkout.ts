// Makes the staged checkout runnable with what the `live` image built, and runs commands in it.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import {
  existsSync,
  globSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  symlinkSync,
} from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { stripVTControlCharacters } from "node:util";
import { CauseFinder } from "./cause.ts";
import { inheritedEnv } from "./env.ts";
import { writeFiles } from "./files.ts";
import type { Env } from "./openclaw.ts";
import { APP } from "./version.ts";

export const CHECKOUT = "/checkout";

/** A volume, by recipes/_live.yaml. */
const MODULE_CACHE = "/var/cache/vitest";

/** A command that failed has a `cause`. */
export type Ending = { code: number; cause?: string };

// The image's own pnpm is in root's corepack cache, which the job's user cannot read.
const PNPM = "/ocdock/node_modules/pnpm/bin/pnpm.cjs";
const PNPMS_OWN = /^\.(bin$|pnpm|modules\.yaml$)/;
const PNPM_AS_IS: Env = {
  npm_config_manage_package_manager_versions: "false",
  npm_config_package_manager_strict: "false",
  npm_config_verify_deps_before_run: "false",
  npm_config_update_notifier: "false",
};

const LIVE_TEST: Env = {
  OPENCLAW_LIVE_TEST_NORMALIZE_CONFIG: "1",
  // The plugins come from `dist`, and this gives them its runtime too. OpenClaw otherwise compiles
  // a second copy of its source for them, which takes longer than the tests wait.
  NODE_ENV: "production",
};

/** Returns the variables for commands in the checkout. With `dist: false` it can build its own. */
export function prepareCheckout({ dist = true } = {}): Env {
  for (const workspace of [".", "ui", ...subfolders("packages"), ...subfolders("extensions")]) {
    linkDependencies(workspace);
  }
  const bin = mkdtempSync(join(tmpdir(), "bin-"));
  symlinkSync(PNPM, join(bin, "pnpm"));
  // pnpm hands its scripts no setting that is false, and a pnpm in them would fetch another version.
  writeFiles(homedir(), { ".config/pnpm/rc": "manage-package-manager-versions=false\n" });
  const env: Env = {
    ...inheritedEnv(),
    ...PNPM_AS_IS,
    PATH: `${bin}:${process.env.PATH}`,
    // Vitest would keep this cache beside the image's dependencies, which are root's.
    OPENCLAW_VITEST_FS_MODULE_CACHE: "0",
  };
  if (!dist) return env;
  link(join(APP, "dist"), join(CHECKOUT, "dist"));
  const plugins = ["dist-runtime", "dist"].map((built) => join(APP, built, "extensions"));
  return { ...env, OPENCLAW_BUNDLED_PLUGINS_DIR: plugins.find(existsSync) };
}

/** Whether the checkout has this file, with a match in it. */
export function checkoutSays(file: string, pattern: RegExp): boolean {
  const path = join(CHECKOUT, file);
  return existsSync(path) && pattern.test(readFileSync(path, "utf8"));
}

/** The first of these scripts that the checkout's package.json has, or else the last. */
export function firstScript(...names: string[]): string {
  const { scripts = {} } = JSON.parse(readFileSync(join(CHECKOUT, "package.json"), "utf8"));
  return names.find((name) => name in scripts) ?? names.at(-1) ?? "";
}

/** Runs a command in the checkout, and passes its output on. */
export async function runInCheckout(
  [command = "", ...args]: string[],
  env: Env,
  onLine: (line: string) => void = () => {},
): Promise<Ending> {
  const child = spawn(command, args, { cwd: CHECKOUT, env, stdio: ["ignore", "pipe", "pipe"] });
  const finder = new CauseFinder();
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (coloured) => {
      console.log(coloured);
      const line = stripVTControlCharacters(coloured);
      finder.read(line);
      onLine(line);
    });
  }
  const [code, signal] = await once(child, "close");
  if (code === 0) return { code };
  return { code: code ?? 1, cause: finder.cause(signal ?? `exit ${code}`) };
}

/** Runs one of the checkout's `*.live.test.ts` files, with the job's own arguments after it. */
export function runLiveTest(
  file: string,
  env: Env = {},
  onLine?: (line: string) => void,
): Promise<Ending> {
  const command = [process.execPath, "scripts/test-live.mjs", "--", file, ...process.argv.slice(2)];
  const all = { ...prepareCheckout(), ...moduleCache(), ...LIVE_TEST, ...env };
  return runInCheckout(command, all, onLine);
}

/**
 * Most of a live test's time goes into compiling the source, so its jobs share Vitest's cache of that.
 * Its keys cover each file's content and Vitest's config; the folder's name covers the rest.
 */
function moduleCache(): Env {
  const key = createHash("sha256");
  for (const path of [
    join(APP, "pnpm-lock.yaml"),
    ...globSync(`${CHECKOUT}/tsconfig*.json`).sort(),
  ]) {
    if (existsSync(path)) key.update(readFileSync(path));
  }
  return {
    OPENCLAW_VITEST_FS_MODULE_CACHE: "1",
    OPENCLAW_VITEST_FS_MODULE_CACHE_PATH: join(MODULE_CACHE, key.digest("hex").slice(0, 16)),
  };
}

/** A real folder of links, since build tools keep their caches in `node_modules`, under dot names. */
function linkDependencies(workspace: string): void {
  const installed = join(APP, workspace, "node_modules");
  if (!existsSync(installed) || !existsSync(join(CHECKOUT, workspace))) return;
  for (const name of readdirSync(installed)) {
    if (name.startsWith(".") && !PNPMS_OWN.test(name)) continue;
    link(join(installed, name), join(CHECKOUT, workspace, "node_modules", name));
  }
}

function link(target: string, path: string): void {
  mkdirSync(dirname(path), { recursive: true });
  if (!existsSync(path) && existsSync(target)) symlinkSync(target, path);
}

function subfolders(parent: string): string[] {
  const folder = join(APP, parent);
  return existsSync(folder) ? readdirSync(folder).map((name) => join(parent, name)) : [];
}

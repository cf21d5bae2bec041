// OpenClaw's auth profiles. The host's OpenClaw wrote them, and the version under test may keep its
// own in another place or schema.
import { execFileSync, spawnSync } from "node:child_process";
import { globSync, readFileSync, rmSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { DatabaseSync } from "node:sqlite";
import type { OpenClaw } from "./openclaw.ts";
import { note } from "./steps.ts";
import { APP, version } from "./version.ts";

export type Profile = { provider: string; [field: string]: unknown };
/** Without `agentDir`, all agents share the profiles. */
export type Store = { agentDir?: string; profiles: Record<string, Profile> };

// The same places as in auth-mounts/openclaw.yaml.
const DATABASES = {
  "state/openclaw.sqlite":
    "SELECT value_json AS json FROM config_machine_state WHERE state_key = 'authProfiles.store'",
  "agents/*/agent/openclaw-agent.sqlite": "SELECT store_json AS json FROM auth_profile_store",
};
const JSON_FILES = "agents/*/agent/auth-profiles.json";

/** Puts the job's profiles where this version reads them, and returns those that it should find. */
export function adoptProfiles(claw: OpenClaw): Store[] {
  const stores: Store[] = [];
  for (const [pattern, query] of Object.entries(DATABASES)) {
    for (const path of globSync(join(claw.stateDir, pattern))) {
      const database = new DatabaseSync(path);
      const { profiles } = JSON.parse(String(database.prepare(query).get()?.json));
      database.close();
      rmSync(path);
      stores.push({ agentDir: pattern.startsWith("agents") ? dirname(path) : undefined, profiles });
    }
  }
  if (stores.length > 0) saveProfiles(claw, stores);
  return stores.length > 0 ? stores : jsonStores(claw);
}

/** A version that has moved to SQLite ignores these files, or refuses their providers. */
function jsonStores(claw: OpenClaw): Store[] {
  const paths = globSync(join(claw.stateDir, JSON_FILES));
  if (paths.length === 0 || !readsSqlite()) {
    const profiles = (path: string) => JSON.parse(readFileSync(path, "utf8")).profiles;
    return paths.map((path) => ({ agentDir: dirname(path), profiles: profiles(path) }));
  }
  for (const path of paths) {
    rmSync(path);
    note(
      `OpenClaw ${version()} does not read ~/${relative(claw.home, path)}; ` +
        "its `openclaw doctor --fix` moves those profiles to SQLite on the host",
    );
  }
  return [];
}

function readsSqlite(): boolean {
  const scripts = ["--include=*.js", "--include=*.mjs", "--exclude-dir=extensions"];
  return spawnSync("grep", ["-rqF", ...scripts, "auth_profile_store", `${APP}/dist`]).status === 0;
}

export function saveProfiles(claw: OpenClaw, stores: Store[]): void {
  throughSdk(claw, "save", stores);
}

/** The same stores, as this version reads them. */
export function loadProfiles(claw: OpenClaw, stores: Store[]): Store[] {
  return JSON.parse(throughSdk(claw, "load", stores).trimEnd().split("\n").at(-1) ?? "");
}

/** In a process of its own, since OpenClaw keeps its databases open and locked. */
function throughSdk(claw: OpenClaw, action: string, stores: Store[]): string {
  return execFileSync(process.execPath, [join(import.meta.dirname, "profiles-sdk.ts"), action], {
    env: claw.env,
    input: JSON.stringify(stores),
    encoding: "utf8",
  });
}

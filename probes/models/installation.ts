// The installation that the lanes call models from.
import { rmSync } from "node:fs";
import { flagEnv, isMock } from "../lib/env.ts";
import { tempDir } from "../lib/files.ts";
import { type Config, type Env, OpenClaw } from "../lib/openclaw.ts";
import { adoptProfiles } from "../lib/profiles.ts";
import { note } from "../lib/steps.ts";
import { version } from "../lib/version.ts";
import { mockedProvidersConfig } from "./mocked.ts";

const PROVIDER_KEY = /_API_KEY(S|_\w+)?$|_OAUTH_TOKEN$|^OPENCLAW_LIVE_\w+_KEYS?$/;

/** The job's copy of the user's state. Of the config, only what concerns models is kept. */
export function installation(): OpenClaw {
  note(`OpenClaw ${version()}`);
  const claw = OpenClaw.withLogins();
  // The rest names paths of the host, and channels that a test must not join.
  const { models, auth, env, secrets } = claw.readConfig<Config>();
  rmSync(claw.configPath, { force: true });
  claw.configure({ models, auth, env, secrets }, isMock ? mockedProvidersConfig() : {});
  adoptProfiles(claw);
  if (flagEnv("OPENCLAW_LIVE_REQUIRE_PROFILE_KEYS", false)) {
    for (const name of Object.keys(claw.env)) if (PROVIDER_KEY.test(name)) delete claw.env[name];
  }
  return claw;
}

/**
 * Checking the state for migrations doubles a call's time. It has a real provider's logins and
 * catalog, but nothing that the mock needs.
 */
export function stateForCall(): Env {
  return isMock ? { OPENCLAW_STATE_DIR: tempDir("state") } : {};
}

// The models of a release that the job has credentials for, and the installation to call them from.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { flagEnv, isMock } from "../lib/env.ts";
import { type Config, OpenClaw } from "../lib/openclaw.ts";
import { whoWasTold } from "../lib/provider.ts";
import { note } from "../lib/steps.ts";
import { version } from "../lib/version.ts";
import { MOCKED_PROVIDERS, mockedProvidersConfig } from "./mocked.ts";
import { allowsProvider, isCli, isMeantBy, modern, type Selection, splitRef } from "./selection.ts";

export type Model = { ref: string; seesImages: boolean };
type Listed = { key: string; input: string; available: boolean | null };

const PROVIDER_KEY = /_API_KEY(S|_\w+)?$|_OAUTH_TOKEN$|^OPENCLAW_LIVE_\w+_KEYS?$/;

/** The job's copy of the user's state. Of the config, only what concerns models is kept. */
export function installation(): OpenClaw {
  note(`OpenClaw ${version()}`);
  const claw = OpenClaw.withLogins();
  // The rest names paths of the host, and channels that a test must not join.
  const { models, auth, env, secrets } = claw.readConfig<Config>();
  rmSync(claw.configPath, { force: true });
  claw.configure({ models, auth, env, secrets }, isMock ? mockedProvidersConfig() : {});
  if (flagEnv("OPENCLAW_LIVE_REQUIRE_PROFILE_KEYS", false)) {
    for (const name of Object.keys(claw.env)) if (PROVIDER_KEY.test(name)) delete claw.env[name];
  }
  return claw;
}

export async function selectModels(claw: OpenClaw, selection: Selection): Promise<Model[]> {
  const { models } = await claw.json<{ models: Listed[] }>(["models", "list", "--all"]);
  const usable = models
    .filter(({ available }) => available)
    .map(({ key }) => key)
    .filter((ref) => {
      const { provider } = splitRef(ref);
      const served = isMock ? MOCKED_PROVIDERS.includes(provider) : !isCli(provider);
      return served && allowsProvider(selection, provider);
    });
  const wanted =
    selection.named.length > 0
      ? usable.filter((ref) => selection.named.some((name) => isMeantBy(name, ref)))
      : modern(usable);
  const chosen = wanted.slice(0, selection.max || undefined);
  note(`testing ${chosen.length} of ${wanted.length} matching models`);
  return chosen.map((ref) => ({
    ref,
    seesImages: models.some(({ key, input }) => key === ref && input.includes("image")),
  }));
}

/** A fallback model could have given the same reply. */
export async function assertAnsweredBy(
  ref: string,
  reported: { provider?: string; model?: string } = {},
  reply: string,
): Promise<void> {
  const answerer = `${reported.provider}/${reported.model}`;
  assert.ok(isMeantBy(ref, answerer), `${answerer} answered instead`);
  if (!isMock) return;
  const { model } = await whoWasTold(reply);
  assert.ok(model === splitRef(ref).id, `the provider was asked for ${model} instead`);
}

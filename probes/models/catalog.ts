// The models of a release that the job has credentials for.
import assert from "node:assert/strict";
import { isMock } from "../lib/env.ts";
import type { OpenClaw } from "../lib/openclaw.ts";
import { whoWasTold } from "../lib/provider.ts";
import { selfDescription } from "../lib/self-description.ts";
import { note, skip } from "../lib/steps.ts";
import { atLeast } from "../lib/version.ts";
import { stateForCall } from "./installation.ts";
import { MOCKED_MODELS } from "./mocked.ts";
import {
  allowsProvider,
  apiProviders,
  isCli,
  isMeantBy,
  modern,
  type Selection,
  splitRef,
} from "./selection.ts";

export type Model = { ref: string; seesImages: boolean };
type Listed = { key: string; input: string; available: boolean | null };

const LISTING_MS = 900_000;

export async function selectModels(claw: OpenClaw, selection: Selection): Promise<Model[]> {
  if (selection.small) skip("only a checkout's tests have the list `small`; name the models");
  const models = await listModels(claw);
  const usable = models
    .filter(({ available }) => available)
    .map(({ key }) => key)
    .filter((ref) => {
      const { provider } = splitRef(ref);
      return !isCli(provider) && allowsProvider(selection, provider);
    });
  const wanted =
    selection.named.length > 0
      ? [...new Set(selection.named.flatMap((name) => resolveName(name, usable)))]
      : modern(usable);
  const chosen = wanted.slice(0, selection.max || undefined);
  note(`testing ${chosen.length} of ${wanted.length} matching models`);
  return chosen.map((ref) => ({
    ref,
    seesImages: models.some(({ key, input }) => key === ref && input.includes("image")),
  }));
}

async function listModels(claw: OpenClaw): Promise<Listed[]> {
  // Early releases take many minutes to list their catalog, of which the mock serves only these.
  if (isMock && !atLeast("2026.6.1")) {
    const refs = Object.entries(MOCKED_MODELS).map((ref) => ref.join("/"));
    return refs.map((key) => ({ key, input: "text+image", available: true }));
  }
  // Later releases list a provider only after asking it, unless the config declares its models.
  const canRefresh = async () =>
    (await selfDescription(claw, ["models", "list", "--help"])).includes("--refresh");
  const refresh = !isMock && (await canRefresh()) ? ["--refresh"] : [];
  const args = ["models", "list", "--all", ...refresh];
  const options = { env: stateForCall(), timeoutMs: LISTING_MS };
  return (await claw.json<{ models: Listed[] }>(args, options)).models;
}

/** Providers serve more than the catalog lists, so an unlisted model is tried if there is a key. */
function resolveName(name: string, usable: string[]): string[] {
  const listed = usable.filter((ref) => isMeantBy(name, ref));
  if (listed.length > 0) return listed;
  const { provider, id } = splitRef(name);
  const served = apiProviders(provider).find((api) =>
    usable.some((ref) => ref.startsWith(`${api}/`)),
  );
  return served ? [`${served}/${id}`] : [];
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

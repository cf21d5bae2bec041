// Which models a lane's variables ask for.
import { isMock, listEnv, numberEnv } from "../lib/env.ts";
import { skip } from "../lib/steps.ts";
import { MOCKED_MODELS } from "./mocked.ts";

export type Selection = {
  /** Each `provider/model` or bare model id; none means `modern`. */
  named: string[];
  /** Later checkouts have a list of small models, to take in place of `modern`. */
  small: boolean;
  /** None means all. */
  providers: string[];
  /** 0 means no limit. */
  max: number;
};

// These lanes call provider APIs. As in OpenClaw's own tests, a CLI's name stands for its provider.
const PROVIDERS_OF_CLI: Record<string, string[]> = {
  "claude-cli": ["anthropic"],
  "codex-cli": ["openai", "openai-codex"],
  "google-gemini-cli": ["google"],
};

// The families' oldest versions that count as modern.
const MODERN_FROM = { claude: "4.6", gemini: "3", gpt: "5.2" };
const LEFT_OUT =
  /haiku|gemma|gpt-oss|^o\d|^gpt.*-pro$|latest|audio|image|realtime|research|embed|tts/;

/** `prefix` is OPENCLAW_LIVE or OPENCLAW_LIVE_GATEWAY. */
export function readSelection(prefix: string): Selection {
  const models = listEnv(`${prefix}_MODELS`);
  const selection = {
    named: models.filter((name) => !["modern", "all", "small"].includes(name)),
    small: models.includes("small"),
    providers: listEnv(`${prefix}_PROVIDERS`).filter((name) => name !== "all"),
    max: numberEnv(`${prefix}_MAX_MODELS`, 0),
  };
  return isMock ? narrowToMock(selection) : selection;
}

/** Under --mock, `modern` means the mock's models, and no other provider is called. */
function narrowToMock(selection: Selection): Selection {
  const served = Object.entries(MOCKED_MODELS).filter(([name]) => allowsProvider(selection, name));
  if (served.length === 0) skip(`the mock serves only ${Object.keys(MOCKED_MODELS).join(", ")}`);
  const models = served.map((ref) => ref.join("/")).slice(0, selection.max || undefined);
  return {
    named: selection.named.length > 0 ? selection.named : models,
    small: false,
    providers: served.map(([name]) => name),
    max: selection.max,
  };
}

export function splitRef(ref: string): { provider: string; id: string } {
  const slash = ref.indexOf("/");
  return { provider: ref.slice(0, Math.max(slash, 0)), id: ref.slice(slash + 1) };
}

export function apiProviders(name: string): string[] {
  return [...(PROVIDERS_OF_CLI[name] ?? []), name];
}

export function isCli(provider: string): boolean {
  return provider in PROVIDERS_OF_CLI;
}

/** Whether `ref` is the model that the user's `name` means. */
export function isMeantBy(name: string, ref: string): boolean {
  const wanted = splitRef(name.toLowerCase());
  const { provider, id } = splitRef(ref.toLowerCase());
  return wanted.id === id && (!wanted.provider || apiProviders(wanted.provider).includes(provider));
}

export function allowsProvider({ providers }: Selection, provider: string): boolean {
  return providers.length === 0 || providers.flatMap(apiProviders).includes(provider);
}

/** Current chat models, newest first, the providers taking turns so that a cap leaves none out. */
export function modern(refs: string[]): string[] {
  const current = refs.filter(isModern).sort((a, b) => compareVersions(versionOf(b), versionOf(a)));
  const byProvider = [...Map.groupBy(current, (ref) => splitRef(ref).provider).values()];
  return byProvider
    .flatMap((group) => group.map((ref, turn) => ({ ref, turn })))
    .sort((a, b) => a.turn - b.turn)
    .map(({ ref }) => ref);
}

function isModern(ref: string): boolean {
  const { id } = splitRef(ref);
  const oldest = Object.entries(MODERN_FROM).find(([family]) => id.includes(family))?.[1] ?? "";
  return !LEFT_OUT.test(id) && compareVersions(versionOf(ref), oldest) >= 0;
}

/** `4.6` for claude-sonnet-4-6, and `4` for claude-opus-4-20250514, whose tail is a date. */
function versionOf(ref: string): string {
  const version = splitRef(ref).id.match(/\d+(?:[.-]\d\b)?/)?.[0] ?? "";
  return version.replace("-", ".");
}

function compareVersions(a: string, b: string): number {
  return a.localeCompare(b, "en", { numeric: true });
}

// A probe's view of the mock provider, which mock/server.ts runs.
import assert from "node:assert/strict";
import { hasMockProvider, requiredEnv } from "./env.ts";
import type { Config } from "./openclaw.ts";
import { atLeast } from "./version.ts";

export const MOCK_MODEL = "mock/m1";

/** One request that the mock answered. */
export type Exchange = {
  path: string;
  userAgent: string;
  /** The key or bearer token that was sent. */
  credential: string;
  model: string;
  /** The user's messages since the last reply. */
  prompt: string;
  tools: string[];
  /** The text, or the tool call as JSON. */
  reply: string;
};

/** Anthropic's base URL. OpenAI's is this and `/v1`, Gemini's this and `/v1beta`. */
export function mockUrl(): string {
  return requiredEnv("MOCK_PROVIDER_URL");
}

/** Earlier releases have no `allowPrivateNetwork`, so the mock has to serve them chat completions. */
export function reachesPrivateResponsesApi(): boolean {
  return atLeast("2026.4.12");
}

/** Makes `MOCK_MODEL` the default model. */
export function mockModelConfig(): Config {
  const mock = {
    baseUrl: `${mockUrl()}/v1`,
    apiKey: "made-up",
    api: "openai-completions",
    models: [{ id: "m1", name: "m1", input: ["text", "image"] }],
  };
  return {
    models: { providers: { mock } },
    agents: { defaults: { model: { primary: MOCK_MODEL } } },
  };
}

export async function exchanges(): Promise<Exchange[]> {
  const response = await fetch(`${mockUrl()}/exchanges`);
  return (await response.json()) as Exchange[];
}

/** The first prompt that the mock had no rule for, if the job has a mock. */
export async function unmatchedPrompt(): Promise<string | undefined> {
  if (!hasMockProvider) return undefined;
  // A kept connection can be closed under a starved probe. A dead mock ends the job anyway.
  const response = await fetch(`${mockUrl()}/unmatched`).catch(() => undefined);
  return ((await response?.json()) as string[] | undefined)?.[0];
}

/** The first request that the mock answered with this text. */
export async function whoWasTold(text: string): Promise<Exchange> {
  const exchange = (await exchanges()).find(({ reply }) => reply.includes(text));
  assert.ok(exchange, `the mock provider never said ${text}, so something else answered`);
  return exchange;
}

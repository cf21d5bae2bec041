// Under --mock, OpenClaw's own providers and made-up keys are used, with only the base URL changed.
import { isRelease } from "../lib/env.ts";
import type { Config } from "../lib/openclaw.ts";
import { mockUrl, reachesPrivateResponsesApi } from "../lib/provider.ts";

/** One model for each API that the mock speaks. */
export const MOCKED_MODELS = {
  anthropic: "claude-sonnet-4-6",
  openai: "gpt-5.4",
  google: "gemini-3.1-pro-preview",
};

export function mockedProvidersConfig(): Config {
  const canAllowPrivate = reachesPrivateResponsesApi();
  const provider = (id: string, path: string, api: string) => ({
    baseUrl: mockUrl() + path,
    api,
    // Under Vitest, a provider whose key is only in the environment loses its base URL.
    apiKey: isRelease ? undefined : "made-up",
    models: [{ id, name: id, api, input: ["text", "image"], maxTokens: 8192 }],
    request: canAllowPrivate ? { allowPrivateNetwork: true } : undefined,
  });
  const { anthropic, openai, google } = MOCKED_MODELS;
  const providers = {
    anthropic: provider(anthropic, "", "anthropic-messages"),
    openai: provider(openai, "/v1", canAllowPrivate ? "openai-responses" : "openai-completions"),
    google: provider(google, "/v1beta", "google-generative-ai"),
  };
  return { models: { providers } };
}

// Under --mock, OpenClaw's own providers and made-up keys are used, with only the base URL changed.
import type { Config } from "../lib/openclaw.ts";
import { mockUrl } from "../lib/provider.ts";

const PROVIDERS = {
  anthropic: { path: "", api: "anthropic-messages", model: "claude-sonnet-4-6" },
  openai: { path: "/v1", api: "openai-responses", model: "gpt-5.4" },
  google: { path: "/v1beta", api: "google-generative-ai", model: "gemini-3.1-pro-preview" },
};

export const MOCKED_PROVIDERS = Object.keys(PROVIDERS);

export function mockedProvidersConfig(): Config {
  const providers = Object.entries(PROVIDERS).map(([name, { path, api, model }]) => [
    name,
    {
      baseUrl: mockUrl() + path,
      api,
      models: [{ id: model, name: model, input: ["text", "image"] }],
    },
  ]);
  return { models: { providers: Object.fromEntries(providers) } };
}

// The agents of images/acp-agents, which OpenClaw reaches only over ACP.
import { isMock } from "../lib/env.ts";
import { mockUrl } from "../lib/provider.ts";
import type { AcpAgent } from "./clis.ts";
import { writeAtHome } from "./home.ts";

export const ACP_AGENTS: AcpAgent[] = [
  {
    name: "droid",
    acp: { command: "droid exec --output-format acp", packages: ["droid"] },
    transcripts: /\/\.factory\/sessions\//,
    prepare() {
      process.env.FACTORY_DROID_AUTO_UPDATE_ENABLED = "false";
      if (!isMock) return;
      // It then asks Factory for nothing, and takes a model from its settings.
      process.env.FACTORY_AIRGAP_ENABLED = "true";
      const mock = {
        id: "custom:m1",
        model: "m1",
        provider: "generic-chat-completion-api",
        baseUrl: `${mockUrl()}/v1`,
        apiKey: "made-up",
        noImageSupport: false,
      };
      const settings = { customModels: [mock], sessionDefaultSettings: { model: mock.id } };
      writeAtHome(".factory/settings.json", JSON.stringify(settings));
    },
  },
  {
    name: "opencode",
    acp: { command: "opencode acp", packages: ["opencode-ai"] },
    transcripts: /\/opencode\/opencode\.db/,
    prepare() {
      const { env } = process;
      env.OPENCODE_DISABLE_AUTOUPDATE = "1";
      useZenKey();
      const model = env.OPENCLAW_LIVE_ACP_BIND_OPENCODE_MODEL;
      if (model) env.OPENCODE_CONFIG_CONTENT = JSON.stringify({ model });
      if (!isMock) return;
      env.OPENCODE_DISABLE_MODELS_FETCH = "1";
      const mock = {
        npm: "@ai-sdk/openai-compatible",
        options: { baseURL: `${mockUrl()}/v1` },
        models: { m1: { modalities: { input: ["text", "image"], output: ["text"] } } },
      };
      // The mock has no rule for the request that names a session.
      const agent = { title: { disable: true } };
      env.OPENCODE_CONFIG_CONTENT = JSON.stringify({ model: "mock/m1", provider: { mock }, agent });
    },
  },
];

/** OpenClaw has a second name for this key, which opencode does not read. */
export function useZenKey(): void {
  const key = process.env.OPENCODE_ZEN_API_KEY;
  if (key) process.env.OPENCODE_API_KEY ||= key;
}

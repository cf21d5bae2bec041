// The gateway service of the openwebui lane: OpenAI's chat API, served to the job's network.
import { once } from "node:events";
import { isMock, numberEnv, requiredEnv } from "../lib/env.ts";
import { gatewayConfig, TRIMMED } from "../lib/gateway.ts";
import { OpenClaw } from "../lib/openclaw.ts";
import { mockUrl, reachesPrivateResponsesApi } from "../lib/provider.ts";
import { knownKeys } from "../lib/schema.ts";

const claw = OpenClaw.fresh(TRIMMED);
const knows = await knownKeys(claw);
const port = numberEnv("OPENCLAW_OPENWEBUI_GATEWAY_PORT", 18789);
const primary = requiredEnv("OPENCLAW_OPENWEBUI_MODEL");
const id = primary.replace(/^openai\//, "");
const openai = {
  baseUrl: isMock ? `${mockUrl()}/v1` : process.env.OPENAI_BASE_URL || "https://api.openai.com/v1",
  models:
    isMock && !reachesPrivateResponsesApi() ? [{ id, name: id, api: "openai-completions" }] : [],
  // Later releases would hand OpenAI's models to the Codex plugin, which is a package of its own.
  agentRuntime: knows("models.providers.*.agentRuntime") ? { id: "openclaw" } : undefined,
};
claw.configure(gatewayConfig(requiredEnv("OPENCLAW_GATEWAY_TOKEN"), port, "lan"), {
  gateway: { http: { endpoints: { chatCompletions: { enabled: true } } } },
  plugins: { allow: ["openai"] },
  models: { providers: { openai } },
  agents: {
    defaults: {
      model: { primary },
      // A new workspace would make the agent introduce itself instead of answering.
      skipBootstrap: true,
    },
  },
});

const gateway = claw.spawn(["gateway"]);
gateway.stdout.pipe(process.stdout);
gateway.stderr.pipe(process.stderr);
const [code] = await once(gateway, "close");
process.exitCode = code ?? 1;

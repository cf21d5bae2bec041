// The gateway service of the openwebui lane: OpenAI's chat API, served to the job's network.
import { isMock, numberEnv, requiredEnv } from "../lib/env.ts";
import { NO_MEMORY, startGateway, untilExit } from "../lib/gateway.ts";
import { ownRuntime } from "../lib/openai.ts";
import { OpenClaw } from "../lib/openclaw.ts";
import { mockUrl, reachesPrivateResponsesApi } from "../lib/provider.ts";
import { knownKeys } from "../lib/schema.ts";
import { service } from "../lib/steps.ts";

await service(async () => {
  const claw = OpenClaw.fresh();
  const knows = await knownKeys(claw);
  const port = numberEnv("OPENCLAW_OPENWEBUI_GATEWAY_PORT", 18789);
  const primary = requiredEnv("OPENCLAW_OPENWEBUI_MODEL");
  const id = primary.replace(/^openai\//, "");
  const openai = {
    baseUrl: isMock
      ? `${mockUrl()}/v1`
      : process.env.OPENAI_BASE_URL || "https://api.openai.com/v1",
    models:
      isMock && !reachesPrivateResponsesApi() ? [{ id, name: id, api: "openai-completions" }] : [],
    ...ownRuntime(knows, "models.providers.*"),
  };
  claw.configure(NO_MEMORY, {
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

  await untilExit(await startGateway(claw, { port, bind: "lan", verbose: true }));
});

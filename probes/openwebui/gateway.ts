// The gateway service of the openwebui lane: OpenAI's chat API, served to the job's network.
import { causeIn } from "../lib/cause.ts";
import { isMock, numberEnv, requiredEnv } from "../lib/env.ts";
import { NO_UPKEEP, startGateway, untilExit } from "../lib/gateway.ts";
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
  claw.configure(NO_UPKEEP, {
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

  const gateway = await startGateway(claw, { port, bind: "lan", verbose: true });
  // The recipe's `ready` would ask a broken gateway again until its time is up.
  const headers = { authorization: `Bearer ${gateway.token}` };
  const { status } = await fetch(`${gateway.httpUrl}/v1/models`, { headers });
  if (status === 500) throw new Error(causeIn(gateway.log(), "/v1/models answered 500"));
  await untilExit(gateway);
});

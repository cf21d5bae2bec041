// A gateway of the image's OpenClaw whose agent is a real CLI.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { AgentCli } from "../agents/clis.ts";
import { flagEnv } from "../lib/env.ts";
import { type Gateway, NO_UPKEEP, startGateway } from "../lib/gateway.ts";
import { type Config, OpenClaw } from "../lib/openclaw.ts";
import { knownKeys } from "../lib/schema.ts";
import { onExit } from "../lib/steps.ts";
import { codexCatalog, PREFIX } from "./cell.ts";
import { launchByConfig, launchByPath } from "./launch.ts";

export const SESSION = "agent:main:live-cli-backend";
export const WORKSPACE_FILES = ["AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md"];
export const SONNET = "claude-cli/claude-sonnet-4-6";
export const OPUS = "claude-cli/claude-opus-4-6";

export async function startBackend(cli: AgentCli, model: string): Promise<Gateway> {
  const debug = flagEnv(`${PREFIX}DEBUG`, false);
  const claw = OpenClaw.withLogins(debug ? { OPENCLAW_CLI_BACKEND_LOG_OUTPUT: "1" } : {});
  const knows = await knownKeys(claw);
  (knows("agents.defaults.cliBackends") ? launchByConfig : launchByPath)(claw, cli);
  const models = modelEntries(model, knows("agents.defaults.models.*.agentRuntime"));
  const defaults = {
    model: { primary: Object.keys(models)[0] },
    models,
    modelPolicy: knows("agents.defaults.modelPolicy") ? { allow: [] } : undefined,
    workspace: claw.workspace,
    sandbox: { mode: "off" },
    heartbeat: { every: "0m" },
  };
  // Loading every provider's plugin would add minutes to the first turn.
  claw.configure({ agents: { defaults }, plugins: { allow: [cli.plugin] } }, NO_UPKEEP);
  if (cli.name === "codex") claw.configure({ models: codexCatalog(model) });
  mkdirSync(claw.workspace, { recursive: true });
  for (const name of WORKSPACE_FILES) {
    writeFileSync(join(claw.workspace, name), `# ${name}\n\nReply just as the user asks.\n`);
  }

  const gateway = await startGateway(claw);
  if (debug) onExit(() => console.log(gateway.log()));
  return gateway;
}

/** The models that the agent may use, its default first. */
function modelEntries(model: string, hasRuntimes: boolean): Config {
  const [backend, ...name] = model.split("/");
  // Releases with runtimes know that Gemini reads images only under the model's `google/` name.
  if (hasRuntimes && backend === "google-gemini-cli") {
    return { [`google/${name.join("/")}`]: { agentRuntime: { id: backend } } };
  }
  return model === SONNET ? { [SONNET]: {}, [OPUS]: {} } : { [model]: {} };
}

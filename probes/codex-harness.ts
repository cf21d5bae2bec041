// Turns through the Codex app server that the plugin brings. Only that server is told the mock's
// address, so OpenClaw's own runtime could not answer.
import assert from "node:assert/strict";
import { existsSync, globSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { agentTurn, assertHas } from "./lib/agent.ts";
import { isRelease } from "./lib/env.ts";
import { writeFiles } from "./lib/files.ts";
import { NO_UPKEEP, startGateway } from "./lib/gateway.ts";
import { type Config, OpenClaw } from "./lib/openclaw.ts";
import { recall, remember } from "./lib/prompts.ts";
import { mockUrl, whoWasTold } from "./lib/provider.ts";
import { nonce, note, probe, skip, step, waitFor } from "./lib/steps.ts";
import { bundledManifest, version } from "./lib/version.ts";
import { PluginsCli } from "./plugins/cli.ts";

const MODEL = "openai/gpt-5.5";
/** The recipe's setup wrote it, and put that version of the plugin in npm's cache. */
const FETCHED_VERSION = `${homedir()}/codex-plugin-version`;
const TRANSCRIPT_TIMEOUT_MS = 20_000;

await probe("codex-harness", async () => {
  note(`OpenClaw ${version()}`);
  const key = nonce("sk");
  const claw = OpenClaw.withLogins({ OPENAI_API_KEY: key });
  if (!bundledManifest("codex")) await step("the plugin installs", () => installPlugin(claw));
  const gateway = await startGateway(claw.configure(harnessConfig(), NO_UPKEEP));
  const rpc = await gateway.connect();
  const ask = async (prompt: string) => (await agentTurn(rpc, "agent:main:main", prompt)).text;
  const memory = nonce();

  await step("a turn is answered, with the key that OpenClaw handed over", async () => {
    assertHas(await ask(remember(memory)), "noted");
    const { credential, userAgent } = await whoWasTold("noted");
    note(`the mock was asked by ${userAgent}`);
    assert.equal(credential, key);
  });
  await step("the next turn remembers it", async () => assertHas(await ask(recall()), memory));
  await step("both turns are in one thread of Codex's own", () => {
    const threads = () => filesIn(claw, "agents/*/agent/codex-home/sessions/**/*.jsonl");
    const hasBoth = (thread: string) => thread.includes(memory) && thread.includes(recall());
    return waitFor("such a transcript", () => threads().some(hasBoth), TRANSCRIPT_TIMEOUT_MS);
  });
});

async function installPlugin(claw: OpenClaw): Promise<void> {
  if (!existsSync(FETCHED_VERSION)) {
    const registry = isRelease ? ", and the npm registry has none that is as old" : "";
    skip(`OpenClaw ${version()} does not bundle the Codex plugin${registry}`);
  }
  const spec = `@openclaw/codex@${readFileSync(FETCHED_VERSION, "utf8").trim()}`;
  note(spec);
  writeFiles(claw.home, { ".npmrc": "offline=true\n" });
  const consent = (await PluginsCli.of(claw)).needsConsent ? ["--accept-capabilities"] : [];
  await claw.run(["plugins", "install", `npm:${spec}`, "--force", ...consent]);
}

function harnessConfig(): Config {
  const args = ["app-server", "--listen", "stdio://", "-c", `openai_base_url="${mockUrl()}/v1"`];
  const defaults = {
    model: { primary: MODEL },
    models: { [MODEL]: { agentRuntime: { id: "codex" } } },
    skipBootstrap: true,
    heartbeat: { every: "0m" },
  };
  return {
    plugins: { entries: { codex: { enabled: true, config: { appServer: { args } } } } },
    agents: { defaults },
  };
}

/** The contents of the files in the state folder that match. */
function filesIn({ stateDir }: OpenClaw, pattern: string): string[] {
  return globSync(`${stateDir}/${pattern}`).map((path) => readFileSync(path, "utf8"));
}

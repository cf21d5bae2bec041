// Turns of a gateway's agent, taken by a real agent CLI.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { assertTookPart } from "../agents/clis.ts";
import { checkCron } from "../agents/cron.ts";
import { type Attachment, agentTurn, assertHas } from "../lib/agent.ts";
import { flagEnv, isMock } from "../lib/env.ts";
import { startGateway } from "../lib/gateway.ts";
import { codeImage } from "../lib/image.ts";
import { type Config, OpenClaw } from "../lib/openclaw.ts";
import { echo, readImage, recall, remember } from "../lib/prompts.ts";
import { exchanges } from "../lib/provider.ts";
import { knownKeys } from "../lib/schema.ts";
import { nonce, onExit, probe, skipStep, step } from "../lib/steps.ts";
import { codexCatalog, PREFIX, prepareCell } from "./cell.ts";
import { launchByConfig, launchByPath } from "./launch.ts";

const SESSION = "agent:main:live-cli-backend";
const WORKSPACE_FILES = ["AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md"];
const SONNET = "claude-cli/claude-sonnet-4-6";
const OPUS = "claude-cli/claude-opus-4-6";

await probe("cli-backend", async () => {
  const { cli, model } = prepareCell();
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
  claw.configure({ agents: { defaults }, plugins: { allow: [cli.plugin] } });
  if (cli.name === "codex") claw.configure({ models: codexCatalog(model) });
  mkdirSync(claw.workspace, { recursive: true });
  for (const name of WORKSPACE_FILES) {
    writeFileSync(join(claw.workspace, name), `# ${name}\n\nReply just as the user asks.\n`);
  }

  const gateway = await startGateway(claw);
  if (debug) onExit(() => console.log(gateway.log()));
  const rpc = await gateway.connect();
  const turn = async (prompt: string, attachments?: Attachment[]) => {
    const reply = await agentTurn(rpc, SESSION, prompt, { attachments });
    const provider = reply.meta.executionTrace?.winnerProvider ?? reply.meta.agentMeta?.provider;
    assert.equal(provider, cli.backend, `${provider} answered in place of ${cli.backend}`);
    return reply;
  };

  const token = nonce("token");
  const first = await step(`a text turn through ${cli.name}`, async () => {
    const reply = await turn(echo(token));
    assertHas(reply.text, token);
    await assertTookPart(cli, token);
    return reply;
  });
  if (cli.name === "claude") {
    await step("the workspace files are in the system prompt", () => {
      const files = first.meta.systemPromptReport?.injectedWorkspaceFiles ?? [];
      const missing = WORKSPACE_FILES.filter((name) => !files.some((file) => file.name === name));
      assert.deepEqual(missing, []);
    });
  }

  const note = nonce("note");
  await optionalStep("RESUME_PROBE", "a resumed session recalls a note", async () => {
    await turn(remember(note));
    assertHas((await turn(recall())).text, note);
    await assertTookPart(cli, token, note, recall());
  });

  const switching = "the note outlasts a switch from Sonnet to Opus";
  if (model === SONNET) {
    await optionalStep("MODEL_SWITCH_PROBE", switching, async () => {
      if (!flagEnv(`${PREFIX}RESUME_PROBE`, true)) await turn(remember(note));
      await rpc.request("sessions.patch", { key: SESSION, model: OPUS });
      const { text, meta } = await turn(recall());
      assertHas(text, note);
      assert.match(meta.agentMeta?.model ?? "", /opus/);
      if (!isMock) return;
      const asked = (await exchanges()).filter(({ reply }) => reply.includes(note));
      assert.match(asked.map((exchange) => exchange.model).join(), /opus/);
    });
  } else if (cli.name === "claude") {
    skipStep(switching, `it starts from ${SONNET}`);
  }

  await optionalStep("IMAGE_PROBE", "an attached image is read", async () => {
    const { code, attachment } = codeImage();
    assertHas((await turn(readImage(), [attachment])).text, code);
  });

  await optionalStep("MCP_PROBE", "a cron job added over MCP is listed by the CLI", () =>
    checkCron(claw, gateway, SESSION, async (prompt) => (await turn(prompt)).text),
  );
});

/** The models that the agent may use, its default first. */
function modelEntries(model: string, hasRuntimes: boolean): Config {
  const [backend, ...name] = model.split("/");
  // Releases with runtimes know that Gemini reads images only under the model's `google/` name.
  if (hasRuntimes && backend === "google-gemini-cli") {
    return { [`google/${name.join("/")}`]: { agentRuntime: { id: backend } } };
  }
  return model === SONNET ? { [SONNET]: {}, [OPUS]: {} } : { [model]: {} };
}

async function optionalStep(flag: string, name: string, body: () => Promise<void>): Promise<void> {
  if (flagEnv(PREFIX + flag, true)) await step(name, body);
  else skipStep(name, `${PREFIX}${flag} is off`);
}

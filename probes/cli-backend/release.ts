// Turns of a gateway's agent, taken by a real agent CLI.
import assert from "node:assert/strict";
import { assertTookPart } from "../agents/clis.ts";
import { checkCron } from "../agents/cron.ts";
import { type Attachment, agentTurn, assertHas } from "../lib/agent.ts";
import { flagEnv, isMock } from "../lib/env.ts";
import { codeImage } from "../lib/image.ts";
import { echo, readImage, recall, remember } from "../lib/prompts.ts";
import { exchanges } from "../lib/provider.ts";
import { nonce, probe, skipStep, step } from "../lib/steps.ts";
import { PREFIX, prepareCell } from "./cell.ts";
import { OPUS, SESSION, SONNET, startBackend, WORKSPACE_FILES } from "./gateway.ts";

await probe("cli-backend", async () => {
  const { cli, model } = prepareCell();
  const gateway = await startBackend(cli, model);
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
    checkCron(gateway, SESSION, async (prompt) => (await turn(prompt)).text),
  );
});

async function optionalStep(flag: string, name: string, body: () => Promise<void>): Promise<void> {
  if (flagEnv(PREFIX + flag, true)) await step(name, body);
  else skipStep(name, `${PREFIX}${flag} is off`);
}

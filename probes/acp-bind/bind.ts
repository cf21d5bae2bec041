// Binds a conversation to an ACP agent, and checks that this agent answers from then on.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { type AcpAgent, assertTookPart } from "../agents/clis.ts";
import { checkCron } from "../agents/cron.ts";
import { type Attachment, assertHas } from "../lib/agent.ts";
import { NO_UPKEEP, startGateway } from "../lib/gateway.ts";
import { codeImage } from "../lib/image.ts";
import { OpenClaw } from "../lib/openclaw.ts";
import { echo, readImage, recall, remember } from "../lib/prompts.ts";
import { nonce, skipStep, step } from "../lib/steps.ts";
import { atLeast, version } from "../lib/version.ts";
import { Conversation, installChannel } from "./conversation.ts";
import { acpConfig } from "./plugin.ts";

/** How a transcript marks a reply that none of OpenClaw's own models gave. */
const RELAYED = ["acp-runtime", "gateway-injected"];
const FORWARDS_IMAGES = "2026.4.23";
const WARM_UP_MS = 240_000;
const WARMING_UP = /currently unavailable|try again in a moment|backend is not configured/i;

export async function checkBinding(cli: AcpAgent, command: string): Promise<void> {
  const { config, hasTools } = acpConfig(cli.name, command);
  const claw = OpenClaw.withLogins();
  claw.configure(config, NO_UPKEEP, { agents: { defaults: { heartbeat: { every: "0m" } } } });
  installChannel(claw);
  const gateway = await startGateway(claw);
  const conversation = new Conversation(await gateway.connect());

  const bound = await step(`/acp spawn ${cli.name} --bind here`, () => spawn(conversation, cli));
  const ask = async (prompt: string, attachments?: Attachment[]) => {
    const { sessionKey, model, text } = await conversation.say(prompt, attachments);
    assert.equal(sessionKey, bound, `the message went to ${sessionKey}, not to ${bound}`);
    assert.ok(
      RELAYED.includes(model ?? ""),
      `${model} answered in place of the ACP agent: ${text}`,
    );
    return text;
  };

  await step(`${cli.name} answers a follow-up in the bound session's transcript`, async () => {
    const token = nonce("token");
    assertHas(await ask(echo(token)), token);
    await assertTookPart(cli, token);
  });
  await step("the bound session recalls a note", async () => {
    const note = nonce("note");
    await ask(remember(note));
    assertHas(await ask(recall()), note);
    await assertTookPart(cli, note, recall());
  });
  const image = "an attached image is read";
  if (atLeast(FORWARDS_IMAGES)) {
    const { code, attachment } = codeImage();
    await step(image, async () => assertHas(await ask(readImage(), [attachment]), code));
  } else skipStep(image, `OpenClaw ${version()} hands ACP agents no image from chat.send`);
  const cron = "a cron job added over MCP is listed by the CLI";
  if (hasTools) await step(cron, () => checkCron(gateway, bound, ask));
  else skipStep(cron, `OpenClaw ${version()} gives ACP agents no cron tool`);
}

/** Gives the key of the new session. */
async function spawn(conversation: Conversation, cli: AcpAgent): Promise<string> {
  const deadline = Date.now() + WARM_UP_MS;
  for (;;) {
    const { text } = await conversation.say(`/acp spawn ${cli.name} --bind here`);
    if (WARMING_UP.test(text) && Date.now() < deadline) {
      await sleep(3000);
      continue;
    }
    assertHas(text, "Bound this conversation to");
    const key = text.match(/Spawned ACP session (\S+) \(/)?.[1] ?? "";
    assert.ok(key.startsWith(`agent:${cli.name}:acp:`), `no session of ${cli.name} in: ${text}`);
    return key;
  }
}

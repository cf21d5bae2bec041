// On a release: each selected model works as a gateway's agent. Only the first step's nonce is in
// a prompt; the others have to come through a tool or an image.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Attachment, agentTurn, assertHas } from "./lib/agent.ts";
import { flagEnv, numberEnv } from "./lib/env.ts";
import { NO_UPKEEP, startGateway } from "./lib/gateway.ts";
import { codeImage } from "./lib/image.ts";
import { ownRuntime } from "./lib/openai.ts";
import type { Config } from "./lib/openclaw.ts";
import { callTools, echo, readImage } from "./lib/prompts.ts";
import type { Rpc } from "./lib/rpc.ts";
import { knownKeys } from "./lib/schema.ts";
import { nonce, probe, skipStep, step } from "./lib/steps.ts";
import { assertAnsweredBy, type Model, selectModels } from "./models/catalog.ts";
import { installation } from "./models/installation.ts";
import { readSelection } from "./models/selection.ts";
import { Tally } from "./models/tally.ts";

const MIN_STEP_TIMEOUT_MS = 30_000;
const TRIES = 3;
const REASONING_TAG = /<\s*\/?\s*(think(ing)?|thought|final)\b/i;

/** Asks until the reply has `expected`: a real model may miss now and then. */
type Ask = (prompt: string, expected: string, attachments?: Attachment[]) => Promise<void>;

await probe("live-gateway", async () => {
  const selection = readSelection("OPENCLAW_LIVE_GATEWAY");
  const smoke = flagEnv("OPENCLAW_LIVE_GATEWAY_SMOKE", true);
  const claw = installation();
  const tally = new Tally(selection);
  const models = await selectModels(claw, selection);
  if (models.length === 0) return tally.conclude();

  mkdirSync(claw.workspace, { recursive: true });
  claw.configure(agentConfig(models, await knownKeys(claw)), NO_UPKEEP);
  const rpc = await (await startGateway(claw)).connect();
  for (const { ref, seesImages } of models) {
    await tally.attempt(ref, async () => {
      const ask = await openSession(rpc, ref);
      await step(`${ref}: prompt`, () => {
        const token = nonce();
        return ask(echo(token), token);
      });
      await step(`${ref}: read`, () => readsFile(ask, claw.workspace));
      if (smoke) return skipStep(`${ref}: exec and read, image`, "OPENCLAW_LIVE_GATEWAY_SMOKE=1");
      await step(`${ref}: exec and read`, () => runsCommand(ask, claw.workspace));
      if (!seesImages) return skipStep(`${ref}: image`, "the model takes no images");
      const { code, attachment } = codeImage();
      await step(`${ref}: image`, () => ask(readImage(), code, [attachment]));
    });
  }
  tally.conclude();
});

function agentConfig(models: Model[], knows: (path: string) => boolean): Config {
  const settings = (ref: string) =>
    ref.startsWith("openai/") ? ownRuntime(knows, "agents.defaults.models.*") : {};
  const defaults = {
    model: { primary: models[0]?.ref },
    models: Object.fromEntries(models.map(({ ref }) => [ref, settings(ref)])),
    sandbox: { mode: "off" },
    skipBootstrap: true,
  };
  // Code mode would hide `read` and `exec` behind a script that the model has to write.
  return { agents: { defaults }, tools: knows("tools.codeMode") ? { codeMode: false } : {} };
}

async function openSession(rpc: Rpc, ref: string): Promise<Ask> {
  const stepMs = numberEnv("OPENCLAW_LIVE_GATEWAY_STEP_TIMEOUT_MS", 45_000);
  const key = `agent:main:${nonce("live")}`;
  await rpc.request("sessions.patch", { key, model: ref });
  const deadline = Date.now() + numberEnv("OPENCLAW_LIVE_GATEWAY_MODEL_TIMEOUT_MS", 90_000);
  return async (prompt, expected, attachments) => {
    for (let attempt = 1; ; attempt++) {
      const timeoutMs = Math.min(Math.max(stepMs, MIN_STEP_TIMEOUT_MS), deadline - Date.now());
      assert.ok(timeoutMs > 0, "the model timed out");
      const { text, meta } = await agentTurn(rpc, key, prompt, { attachments, timeoutMs });
      assert.doesNotMatch(text, REASONING_TAG);
      if (!text.includes(expected) && attempt < TRIES) continue;
      assertHas(text, expected);
      return assertAnsweredBy(ref, meta.agentMeta, expected);
    }
  };
}

function readsFile(ask: Ask, workspace: string): Promise<void> {
  const { path, secret } = secretFile(workspace);
  return ask(callTools({ name: "read", args: { path } }), secret);
}

/** The command changes the text, so reading its input instead does not pass. */
function runsCommand(ask: Ask, workspace: string): Promise<void> {
  const { path, secret } = secretFile(workspace);
  const output = `${path}.upper`;
  const command = `tr a-z A-Z < ${path} > ${output}`;
  const calls = [
    { name: "exec", args: { command } },
    { name: "read", args: { path: output } },
  ];
  return ask(callTools(...calls), secret.toUpperCase());
}

function secretFile(workspace: string): { path: string; secret: string } {
  const file = { path: join(workspace, `${nonce("probe")}.txt`), secret: nonce() };
  writeFileSync(file.path, `${file.secret}\n`);
  return file;
}

// The checkout's own test of a CLI backend, and proof that the CLI took part in it.
import assert from "node:assert/strict";
import { assertTookPart } from "../agents/clis.ts";
import { checkCron } from "../agents/cron.ts";
import { agentTurn, assertHas, chatTurn } from "../lib/agent.ts";
import { checkoutSays, runLiveTest } from "../lib/checkout.ts";
import { codeImage } from "../lib/image.ts";
import { readImage } from "../lib/prompts.ts";
import { beginStep, failStep, passStep, probe, skip, step } from "../lib/steps.ts";
import { PREFIX, prepareCell, setting } from "./cell.ts";
import { SESSION, startBackend } from "./gateway.ts";

const TEST = "src/gateway/gateway-cli-backend.live.test.ts";
const THEIR_LANE = "scripts/test-live-cli-backend-docker.sh";
const PROGRESS = /\[gateway-cli-live\] (?!cleanup)([\w-]+):(start|done)\b/;

await probe("cli-backend", async () => {
  const { cli, model } = prepareCell();
  const ownImageStep = takeOver("IMAGE_PROBE");
  const ownMcpStep = takeOver("MCP_PROBE");
  for (const name of ["IMAGE_PROBE", "MCP_PROBE", "RESUME_PROBE"])
    process.env[PREFIX + name] ||= "1";
  process.env[`${PREFIX}DISABLE_MCP_CONFIG`] ||= "0";
  const env = {
    OPENCLAW_LIVE_CLI_BACKEND: "1",
    // The test names its steps only when debugging.
    OPENCLAW_LIVE_CLI_BACKEND_DEBUG: "1",
    // The job's home is a copy already. Vitest's second copy would take the transcripts with it.
    OPENCLAW_LIVE_USE_REAL_HOME: "1",
  };

  let open: string | undefined;
  let token = "";
  let answered = false;
  const { cause } = await runLiveTest(TEST, env, (line) => {
    token = line.match(/agent-request:start .*"nonce":"(\w+)"/)?.[1] ?? token;
    const [, name, event] = line.match(PROGRESS) ?? [];
    if (!name) return;
    open = event === "start" ? name : undefined;
    (open ? beginStep : passStep)(name);
    answered ||= !open;
  });
  if (cause) return failStep(open ?? "Vitest", cause);
  if (open) skip(`${TEST} left ${open} unfinished`);
  if (!answered) skip(`${TEST} finished no turn`);
  await step(`${cli.name} took the turn`, () => {
    assert.ok(token, `${TEST} did not print its nonce`);
    return assertTookPart(cli, token);
  });
  if (!ownImageStep && !ownMcpStep) return;

  const gateway = await startBackend(cli, model);
  const rpc = await gateway.connect();
  if (ownImageStep) {
    await step("an attached image is read", async () => {
      const { code, attachment } = codeImage();
      const { text } = await agentTurn(rpc, SESSION, readImage(), { attachments: [attachment] });
      assertHas(text, code);
      await assertTookPart(cli, readImage());
    });
  }
  if (ownMcpStep) {
    await step("a cron job asked for in chat is added over MCP", async () => {
      await checkCron(gateway, SESSION, (prompt) => chatTurn(rpc, SESSION, prompt));
      await assertTookPart(cli, "This is a test of your tools");
    });
  }
});

/** Where the checkout's own lane leaves a step of the test off, nothing keeps that step working. */
function takeOver(flag: string): boolean {
  const isOff = checkoutSays(THEIR_LANE, new RegExp(`\nexport ${PREFIX}${flag}=.*:-0`));
  if (setting(flag) || !isOff) return false;
  process.env[PREFIX + flag] = "0";
  return true;
}

// The checkout's own test of a CLI backend, and proof that the CLI took part in it.
import assert from "node:assert/strict";
import { assertTookPart } from "../agents/clis.ts";
import { runLiveTest } from "../lib/checkout.ts";
import { beginStep, failStep, passStep, probe, skip, step } from "../lib/steps.ts";
import { PREFIX, prepareCell } from "./cell.ts";

const TEST = "src/gateway/gateway-cli-backend.live.test.ts";
const PROGRESS = /\[gateway-cli-live\] (?!cleanup)([\w-]+):(start|done)\b/;

await probe("cli-backend", async () => {
  const { cli } = prepareCell();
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
});

// The checkout's own test of an ACP binding, and proof that the agent took part in it.
import assert from "node:assert/strict";
import { tookPart } from "../agents/clis.ts";
import { runLiveTest } from "../lib/checkout.ts";
import { note, probe, skip, skipStep, step } from "../lib/steps.ts";
import { atLeast } from "../lib/version.ts";
import { checkBinding } from "./bind.ts";
import { prepareCell } from "./cell.ts";

const TEST = "src/gateway/gateway-acp-bind.live.test.ts";
const TEST_REACHES_AGENT = "2026.4.25";
const LAST_TEXT_STEP = "bound session transcript contains the final marker token";

await probe("acp-bind", async () => {
  const { cli, command } = prepareCell();
  if (!atLeast(TEST_REACHES_AGENT)) {
    skipStep(TEST, `before ${TEST_REACHES_AGENT} the default model answers it, not the agent`);
    return checkBinding(cli, command);
  }
  const env = {
    OPENCLAW_LIVE_ACP_BIND: "1",
    OPENCLAW_LIVE_ACP_BIND_AGENT: cli.name,
    OPENCLAW_LIVE_ACP_BIND_AGENT_COMMAND: command,
    // The job's home is a copy already, and a token refreshed in Vitest's second copy is lost.
    OPENCLAW_LIVE_USE_REAL_HOME: "1",
  };

  let answered: boolean | undefined;
  const code = await runLiveTest(TEST, env, (line) => {
    const passed = line.match(/\[live-acp-bind\] (bound session .*)/)?.[1];
    if (passed) note(`Vitest: ${passed}`);
    // Looked for at once, since the test may delete the agent's files as it ends.
    if (passed?.startsWith(LAST_TEXT_STEP)) answered = tookPart(cli, "ACP-BIND-MEMORY-");
  });
  assert.equal(code, 0, `${TEST} exited with ${code}`);
  if (answered === undefined) skip(`${TEST} finished no bound turn`);
  await step(`${cli.name} took the bound turns`, () => {
    assert.ok(answered, `the test's marker is in none of ${cli.name}'s own transcripts`);
  });
});

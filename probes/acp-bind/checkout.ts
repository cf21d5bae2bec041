// The checkout's own test of an ACP binding, and proof that the agent took part in it.
import assert from "node:assert/strict";
import { tookPart } from "../agents/clis.ts";
import { runLiveTest } from "../lib/checkout.ts";
import { isMock } from "../lib/env.ts";
import { beginStep, failStep, passStep, probe, skip, skipStep, step } from "../lib/steps.ts";
import { atLeast } from "../lib/version.ts";
import { checkBinding } from "./bind.ts";
import { prepareBridge } from "./bridge.ts";
import { prepareCell } from "./cell.ts";

const TEST = "src/gateway/gateway-acp-bind.live.test.ts";
const TEST_REACHES_AGENT = "2026.4.25";
const MARKER = "the bound session's transcript has a marker";

/** The test's steps in order, each with the line that ends it, and the one that lets it lapse. */
const STEPS = [
  { name: "the gateway starts", passed: /^gateway websocket connected/ },
  { name: "/acp spawn --bind here", passed: /^binding announced/ },
  { name: "a follow-up reaches the bound session", passed: /^memory recall turn completed/ },
  {
    name: "the bound session recalls a token",
    passed: /^bound session transcript retained/,
    lapsed: /^bound memory recall response/,
  },
  { name: MARKER, passed: /^bound session transcript contains the final marker/ },
  {
    name: "an attached image is read",
    passed: /^bound session classified/,
    lapsed: /^bound session image reply not observed;|^skipping image probe/,
  },
  {
    name: "a cron job added over MCP is listed by the CLI",
    passed: /^bound session created cron/,
    lapsed: /^cron mcp .*; continuing/,
  },
];

await probe("acp-bind", async () => {
  const { cli, command } = prepareCell();
  if (!atLeast(TEST_REACHES_AGENT)) {
    skipStep(TEST, `before ${TEST_REACHES_AGENT} the default model answers it, not the agent`);
    return checkBinding(cli, command);
  }
  const env = {
    ...(await prepareBridge()),
    OPENCLAW_LIVE_ACP_BIND: "1",
    OPENCLAW_LIVE_ACP_BIND_AGENT: cli.name,
    OPENCLAW_LIVE_ACP_BIND_AGENT_COMMAND: command,
    // The job's home is a copy already, and a token refreshed in Vitest's second copy is lost.
    OPENCLAW_LIVE_USE_REAL_HOME: "1",
  };

  const left = [...STEPS];
  let answered: boolean | undefined;
  const { cause } = await runLiveTest(TEST, env, (line) => {
    const message = line.match(/\[live-acp-bind\] (.*)/)?.[1];
    const [current] = left;
    if (!message || !current) return;
    const lapsed = current.lapsed?.test(message);
    if (!lapsed && !current.passed.test(message)) return;
    // The test forgives a real model these. The mock needs no forgiving.
    if (lapsed)
      (isMock && !message.startsWith("skipping") ? failStep : skipStep)(current.name, message);
    else passStep(current.name);
    // Looked for at once, since the test may delete the agent's files as it ends.
    if (current.name === MARKER) answered = tookPart(cli, "ACP-BIND-MEMORY-");
    left.shift();
    if (left[0]) beginStep(left[0].name);
  });
  if (cause) return failStep(left[0]?.name ?? "Vitest", cause);
  for (const { name } of left) (isMock ? failStep : skipStep)(name, `${TEST} did not report it`);
  if (answered === undefined) skip(`${TEST} finished no bound turn`);
  await step(`${cli.name} took the bound turns`, () => {
    assert.ok(answered, `the test's marker is in none of ${cli.name}'s own transcripts`);
  });
});

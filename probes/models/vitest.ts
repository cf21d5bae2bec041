// Usage: vitest.ts live-models|live-gateway [VITEST ARG…]
// Runs the checkout's own test of models. It exits 0 when it has tested nothing, so the verdict
// comes from its progress lines too.
import assert from "node:assert/strict";
import { stripVTControlCharacters } from "node:util";
import { runLiveTest } from "../lib/checkout.ts";
import { isMock } from "../lib/env.ts";
import { OpenClaw } from "../lib/openclaw.ts";
import { probe, skip, skipStep, step } from "../lib/steps.ts";
import { mockedProvidersConfig } from "./mocked.ts";
import { readSelection } from "./selection.ts";
import { Tally } from "./tally.ts";

const LANES: Record<string, { file: string; prefix: string }> = {
  "live-models": { file: "src/agents/models.profiles.live.test.ts", prefix: "OPENCLAW_LIVE" },
  "live-gateway": {
    file: "src/gateway/gateway-models.profiles.live.test.ts",
    prefix: "OPENCLAW_LIVE_GATEWAY",
  },
};

const PROGRESS = /\[live\] \[[\w-]+\] \d+\/\d+ (\S+): (.+)$/;
const STEP_STARTED = /^(prompt|tool-read|tool-exec|image|tool-only regression|[\w-]+[ -]probe)$/;
const STEP_SKIPPED = /^(.+) skip(?:ped)? \((.+)\)$/;
const MODEL_SKIPPED = /^skip \((.+)\)$/;
const GATEWAY_DEAD = /\[live\] \[[\w-]+\] skip \((gateway startup \w+)\)/;

// What remains of the arguments goes to Vitest.
const [name = ""] = process.argv.splice(2, 1);

await probe(name, async () => {
  const lane = LANES[name];
  assert.ok(lane, `expected one of ${Object.keys(LANES).join(", ")}`);
  const selection = readSelection(lane.prefix);
  if (isMock) OpenClaw.withLogins().configure(mockedProvidersConfig());

  const lines: string[] = [];
  const env = {
    [`${lane.prefix}_PROVIDERS`]: selection.providers.join(","),
    [`${lane.prefix}_MODELS`]: selection.named.join(",") || "modern",
  };
  const code = await runLiveTest(lane.file, env, (line) => {
    if (line.includes("[live] ")) lines.push(stripVTControlCharacters(line));
  });

  const tally = new Tally(selection);
  const progress = lines.map((line) => line.match(PROGRESS)).filter((match) => match !== null);
  for (const [model, matches] of Map.groupBy(progress, ([, model = ""]) => model)) {
    const messages = matches.map(([, , message = ""]) => message);
    await tallyModel(tally, model, messages);
  }
  const dead = lines.join("\n").match(GATEWAY_DEAD);
  assert.ok(!dead, `the gateway never started (${dead?.[1]})`);
  // Later versions exit 1 after this line.
  const keyless = lines.some((line) => line.includes("no API keys found"));
  if (keyless && progress.length === 0) skip("no selected model has a key");
  assert.ok(code === 0, `Vitest exited with ${code}`);
  tally.conclude();
});

async function tallyModel(tally: Tally, model: string, messages: string[]): Promise<void> {
  const steps = new Set(messages.filter((message) => STEP_STARTED.test(message)));
  for (const message of messages) {
    const [, skipped, reason = ""] = message.match(STEP_SKIPPED) ?? [];
    if (!skipped) continue;
    steps.delete(skipped);
    skipStep(`${model}: ${skipped}`, reason);
  }
  const reason = messages.map((message) => message.match(MODEL_SKIPPED)?.[1]).find(Boolean);
  if (reason) tally.skip(model, reason);
  else if (!messages.includes("done")) tally.fail(model, "see Vitest's report above");
  else await step(`${model}: ${[...steps].join(", ")}`, () => tally.pass(model));
}

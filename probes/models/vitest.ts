// Usage: vitest.ts live-models|live-gateway [VITEST ARG…]
// Runs the checkout's own test of models. It exits 0 when it has tested nothing, so the verdict
// comes from its progress lines too.
import assert from "node:assert/strict";
import { checkoutSays, runLiveTest } from "../lib/checkout.ts";
import { saveProfiles } from "../lib/profiles.ts";
import { probe, skip } from "../lib/steps.ts";
import { installation } from "./installation.ts";
import { Progress } from "./progress.ts";
import { allowsProvider, readSelection } from "./selection.ts";
import { Tally } from "./tally.ts";

const LANES: Record<string, { file: string; prefix: string }> = {
  "live-models": { file: "src/agents/models.profiles.live.test.ts", prefix: "OPENCLAW_LIVE" },
  "live-gateway": {
    file: "src/gateway/gateway-models.profiles.live.test.ts",
    prefix: "OPENCLAW_LIVE_GATEWAY",
  },
};

const GATEWAY_DEAD = /\[live\] \[[\w-]+\] skip \((gateway startup \w+)\)/;

// What remains of the arguments goes to Vitest.
const [name = ""] = process.argv.splice(2, 1);

await probe(name, async () => {
  const lane = LANES[name];
  assert.ok(lane, `expected one of ${Object.keys(LANES).join(", ")}`);
  const selection = readSelection(lane.prefix);
  const env = {
    [`${lane.prefix}_PROVIDERS`]: selection.providers.join(","),
    [`${lane.prefix}_MODELS`]: selection.named.join(",") || (selection.small ? "small" : "modern"),
    // The job's home is a copy already, and Vitest's second copy lacks the profiles in SQLite.
    OPENCLAW_LIVE_USE_REAL_HOME: "1",
  };
  const claw = installation();
  // OPENCLAW_LIVE_REQUIRE_PROFILE_KEYS takes the key out of these variables.
  const key = claw.env.OPENAI_API_KEY;
  // Such a test passes over OpenAI's models unless their key is saved as a profile.
  const wantsProfile = checkoutSays(lane.file, /requiresLiveProfileCredential/);
  if (key && allowsProvider(selection, "openai") && wantsProfile) {
    const profile = { type: "api_key", provider: "openai", key };
    saveProfiles(claw, [{ profiles: { "openai:variable": profile } }]);
  }

  const tally = new Tally(selection);
  const progress = new Progress(tally);
  let dead: string | undefined;
  let keyless = false;
  const { cause } = await runLiveTest(lane.file, env, (line) => {
    progress.read(line);
    dead ??= line.match(GATEWAY_DEAD)?.[1];
    keyless ||= /\[live\] .*no API keys found/.test(line);
  });
  progress.failUnfinished(cause);
  assert.ok(!dead, `the gateway never started (${dead})`);
  // Later versions exit 1 after this line.
  if (keyless && progress.isEmpty) skip("no selected model has a key");
  assert.ok(!cause || progress.hasFailure, cause);
  tally.conclude();
});

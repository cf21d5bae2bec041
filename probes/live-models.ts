// On a release: each selected model returns a nonce through OpenClaw's provider layer.
import { assertHas } from "./lib/agent.ts";
import { numberEnv } from "./lib/env.ts";
import { echo } from "./lib/prompts.ts";
import { nonce, probe, step } from "./lib/steps.ts";
import { assertAnsweredBy, selectModels } from "./models/catalog.ts";
import { installation, stateForCall } from "./models/installation.ts";
import { readSelection } from "./models/selection.ts";
import { Tally } from "./models/tally.ts";

type Completion = { provider?: string; model?: string; outputs: { text?: string }[] };

await probe("live-models", async () => {
  const selection = readSelection("OPENCLAW_LIVE");
  // Each call starts the CLI anew, so it gets the time for set-up as well.
  const timeoutMs =
    numberEnv("OPENCLAW_LIVE_SETUP_TIMEOUT_MS", 45_000) +
    numberEnv("OPENCLAW_LIVE_MODEL_TIMEOUT_MS", 30_000);
  const claw = installation();
  const tally = new Tally(selection);

  for (const { ref } of await selectModels(claw, selection)) {
    await tally.attempt(ref, () =>
      step(`${ref}: prompt`, async () => {
        const token = nonce();
        const args = ["infer", "model", "run", "--local", "--model", ref, "--prompt", echo(token)];
        const completion = await claw.json<Completion>(args, { env: stateForCall(), timeoutMs });
        assertHas(completion.outputs.map(({ text }) => text).join("\n"), token);
        await assertAnsweredBy(ref, completion, token);
      }),
    );
  }
  tally.conclude();
});

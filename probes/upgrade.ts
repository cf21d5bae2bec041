// An older release, which the recipe's setup installed, is put to use and then updates itself to the
// package under test. Only the older release writes the state.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { agentTurn, assertHas } from "./lib/agent.ts";
import { cases } from "./lib/cases.ts";
import { causeIn } from "./lib/cause.ts";
import { startGateway } from "./lib/gateway.ts";
import type { Config, OpenClaw } from "./lib/openclaw.ts";
import { recall, remember } from "./lib/prompts.ts";
import { whoWasTold } from "./lib/provider.ts";
import { nonce, note, probe, skip, step } from "./lib/steps.ts";
import { version } from "./lib/version.ts";
import { MOCKED_MODELS, mockedProvidersConfig } from "./models/mocked.ts";
import { assertDoctorPasses } from "./package/doctor.ts";
import {
  assertSubjectInstalled,
  gatewayToken,
  onboard,
  PREFIX,
  TARBALL,
  user,
} from "./package/user.ts";
import { Chat } from "./plugins/chat.ts";
import { PluginsCli } from "./plugins/cli.ts";
import { pingPlugin } from "./plugins/fixtures.ts";

type Saved = {
  agents?: { defaults?: { model?: unknown; workspace?: string; userTimezone?: string } };
  gateway?: { auth?: unknown };
  tools?: { deny?: string[] };
};

const UPDATE_TIMEOUT_MS = 30 * 60_000;

await probe("upgrade", async () => {
  const claw = user();
  // The updater renames the package's folder, which overlayfs refuses for one in an image's layer.
  execFileSync("cp", ["-a", `${claw.home}/older-release`, PREFIX]);
  const older = version(claw.root);
  if (older === version()) skip(`the release to start from is ${older} too`);
  note(`OpenClaw ${older} to ${version()}`);
  const key = nonce("sk-ant-api03");
  const memory = nonce();
  const plugin = pingPlugin("kept");

  await step("the older release onboards with a login", async () => {
    await onboard(claw, ["--auth-choice=apiKey", `--anthropic-api-key=${key}`]);
    claw.configure(ownConfig());
  });
  await step("it installs a plugin", async () =>
    (await PluginsCli.of(claw)).install(plugin, plugin.dir),
  );
  await step("it starts a session", async () => {
    const turn = ["agent", "--local", "--agent", "main", "--message", remember(memory)];
    assertHas((await claw.run(turn)).stdout, "noted");
  });
  const before = settings(claw);

  await step("`openclaw update` installs the package", async () => {
    await update(claw);
    assertSubjectInstalled(claw);
  });
  await step("doctor passes", () => assertDoctorPasses(claw, "--fix"));
  await step("the config is kept", () => assert.deepEqual(settings(claw), before));

  const gateway = await startGateway(claw, { token: gatewayToken(claw) });
  await cases({
    "the gateway serves the plugin": () => new Chat(gateway).assertServed(plugin),
    "the gateway answers from the session's history, by the login": async () => {
      const { text } = await agentTurn(await gateway.connect(), "agent:main:main", recall());
      assertHas(text, memory);
      assert.equal((await whoWasTold(memory)).credential, key);
    },
  });
});

async function update(claw: OpenClaw): Promise<void> {
  const args = ["update", "--tag", TARBALL, "--yes", "--no-restart"];
  const { code, stdout, stderr } = await claw.tryRun(args, { timeoutMs: UPDATE_TIMEOUT_MS });
  const output = stdout + stderr;
  console.log(output);
  // Later updaters follow the cause with a page of advice.
  const cause = output.match(/^Fail(ed:|ing check) .*/gm)?.join("\n");
  assert.equal(code, 0, cause ?? causeIn(output, `exit ${code}`));
}

/** It has no key, so the mock can get one only from the login. */
function ownConfig(): Config {
  const { models } = mockedProvidersConfig() as { models: { providers: Config } };
  const model = { primary: `anthropic/${MOCKED_MODELS.anthropic}` };
  return {
    models: { providers: { anthropic: models.providers.anthropic } },
    agents: { defaults: { model, userTimezone: "Pacific/Auckland" } },
    tools: { deny: ["browser"] },
  };
}

/** What the user chose. An update may rewrite the rest of the file. */
function settings(claw: OpenClaw): object {
  const { agents, gateway, tools } = claw.readConfig<Saved>();
  const { model, workspace, userTimezone } = agents?.defaults ?? {};
  return { model, workspace, userTimezone, auth: gateway?.auth, deny: tools?.deny };
}

// The config file is edited under a running gateway. The model that the mock is asked for shows which
// config is in force, and all turns share one connection, which a restart would close.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { agentTurn, assertHas } from "./lib/agent.ts";
import { NO_UPKEEP, startGateway } from "./lib/gateway.ts";
import { type Config, OpenClaw } from "./lib/openclaw.ts";
import { echo } from "./lib/prompts.ts";
import { mockModelConfig, whoWasTold } from "./lib/provider.ts";
import { APPLIED, REFUSED, reload } from "./lib/reload.ts";
import { nonce, note, probe, step } from "./lib/steps.ts";
import { version } from "./lib/version.ts";

await probe("config-reload", async () => {
  note(`OpenClaw ${version()}`);
  const claw = OpenClaw.fresh().configure(mockModelConfig(), NO_UPKEEP);
  const gateway = await startGateway(claw);
  const rpc = await gateway.connect();

  const assertAsks = async (model: string) => {
    const token = nonce();
    assertHas((await agentTurn(rpc, "agent:main:main", echo(token))).text, token);
    const asked = (await whoWasTold(token)).model;
    assert.equal(asked, model, `the gateway asked ${asked}, not ${model}`);
  };
  const write = (text: string, reaction: RegExp) =>
    reload(gateway, reaction, () => writeFileSync(claw.configPath, text));
  const original = claw.readConfig();
  const fileWith = (...patches: Config[]) =>
    JSON.stringify(
      OpenClaw.fresh()
        .configure(original, ...patches)
        .readConfig(),
    );

  await step("the gateway uses the model that it started with", () => assertAsks("m1"));
  await step("it takes a changed model without a restart", async () => {
    await write(fileWith(onlyModel("changed")), APPLIED);
    await assertAsks("changed");
  });
  await step("it takes nothing from a config with a wrong value", async () => {
    await write(fileWith(onlyModel("refused"), { gateway: { port: "none" } }), REFUSED);
    await assertAsks("changed");
  });
  await step("it survives a file that is cut short", async () => {
    await write(fileWith(onlyModel("refused")).slice(0, -2), REFUSED);
    await assertAsks("changed");
  });
  await step("it takes a good config after the bad ones", async () => {
    await write(fileWith(onlyModel("mended")), APPLIED);
    await assertAsks("mended");
  });
});

function onlyModel(id: string): Config {
  return {
    models: { providers: { mock: { models: [{ id, name: id }] } } },
    agents: { defaults: { model: { primary: `mock/${id}` } } },
  };
}

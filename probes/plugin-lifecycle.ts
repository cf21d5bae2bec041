// One plugin from a local npm registry, from its install to its removal. Each version has its own secret.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { startGateway } from "./lib/gateway.ts";
import { OpenClaw } from "./lib/openclaw.ts";
import { note, probe, step } from "./lib/steps.ts";
import { version } from "./lib/version.ts";
import { serveRegistry } from "./plugin-lifecycle/registry.ts";
import { Chat } from "./plugins/chat.ts";
import { PluginsCli } from "./plugins/cli.ts";
import { type Plugin, pingPlugin } from "./plugins/fixtures.ts";

type Entry = { id: string; status: string; version?: string; source: string };

const ID = "lifecycle";

await probe("plugin-lifecycle", async () => {
  note(`OpenClaw ${version()}`);
  const older = pingPlugin(ID, undefined, "1.0.0");
  const newer = pingPlugin(ID, undefined, "2.0.0");
  const claw = OpenClaw.fresh({ NPM_CONFIG_REGISTRY: await serveRegistry(ID, [older, newer]) });
  const cli = await PluginsCli.of(claw);
  const consent = cli.needsConsent ? ["--accept-capabilities"] : [];
  const plugins = (...args: string[]) => claw.run(["plugins", ...args]);

  await step("install a version that is not the latest", async () => {
    await cli.install(older, `${ID}@${older.version}`);
    await assertListed(claw, older, "loaded");
  });
  await step("disable", async () => {
    await plugins("disable", ID);
    await assertListed(claw, older, "disabled");
  });
  await step("enable and upgrade", async () => {
    await plugins("enable", ID, ...consent);
    await plugins("update", `${ID}@${newer.version}`, ...consent);
    await assertListed(claw, newer, "loaded");
  });
  const folder = await step("downgrade", async () => {
    await plugins("update", `${ID}@${older.version}`, ...consent);
    return assertListed(claw, older, "loaded");
  });
  const gateway = await startGateway(claw);
  await step("a gateway serves the downgraded version", () =>
    new Chat(gateway).assertServed(older),
  );
  await gateway.stop();
  await step("uninstall", async () => {
    await plugins("uninstall", ID, "--force");
    assert.equal(await listed(claw), undefined, "the plugin is still listed");
    assert.ok(!existsSync(folder), `${folder} is still there`);
  });
});

async function listed(claw: OpenClaw): Promise<Entry | undefined> {
  const { plugins } = await claw.json<{ plugins: Entry[] }>(["plugins", "list"]);
  return plugins.find(({ id }) => id === ID);
}

/** Gives the folder that OpenClaw loads the plugin from. */
async function assertListed(claw: OpenClaw, wanted: Plugin, status: string): Promise<string> {
  const entry = await listed(claw);
  assert.ok(entry, "the plugin is not listed");
  const [has, wants] = [`${entry.version} ${entry.status}`, `${wanted.version} ${status}`];
  assert.equal(has, wants, `the plugin is listed as ${has}, not ${wants}`);
  const folder = dirname(entry.source);
  const { secret } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  assert.equal(secret, wanted.secret, `${folder} has the files of another version`);
  return folder;
}

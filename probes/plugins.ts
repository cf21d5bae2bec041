// Every way to add a plugin. One counts as working when a gateway serves its method.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { assertHas } from "./lib/agent.ts";
import { CHECKOUT, firstScript, prepareCheckout, runInCheckout } from "./lib/checkout.ts";
import { isMock, isRelease } from "./lib/env.ts";
import { NO_UPKEEP, startGateway } from "./lib/gateway.ts";
import { ownRuntime } from "./lib/openai.ts";
import { type Config, OpenClaw } from "./lib/openclaw.ts";
import { MOCK_MODEL, mockModelConfig, whoWasTold } from "./lib/provider.ts";
import { knownKeys } from "./lib/schema.ts";
import { nonce, note, probe, skipStep, step } from "./lib/steps.ts";
import { atLeast, version } from "./lib/version.ts";
import { Chat } from "./plugins/chat.ts";
import { PluginsCli } from "./plugins/cli.ts";
import {
  type Bundle,
  claudeBundle,
  MARKETPLACE,
  marketplace,
  type Plugin,
  pingPlugin,
  tarball,
} from "./plugins/fixtures.ts";

const BUNDLE_MCP_TEST = "src/agents/cli-runner.bundle-mcp.e2e.test.ts";

await probe("plugins", async () => {
  note(`OpenClaw ${version()}`);
  const claw = OpenClaw.fresh();
  const cli = await PluginsCli.of(claw);
  const fromFolder = pingPlugin("from-folder");
  await step("install from a folder", () => cli.install(fromFolder, fromFolder.dir));

  const extensions = join(claw.stateDir, "extensions");
  const dropped = pingPlugin("dropped", join(extensions, "dropped"));
  const bundle = claudeBundle(extensions);
  claw.configure(NO_UPKEEP, {
    commands: { text: true, plugins: true },
    // Later gateways run only what is enabled by name, though the list says `loaded` without.
    plugins: { entries: { [dropped.id]: { enabled: true }, [bundle.id]: { enabled: false } } },
  });

  const fromPackages = await installPackages(cli.withoutBundled());
  const fromMarketplace = await installFromMarketplace(cli.withoutBundled(), claw.home);
  const plugins = [dropped, fromFolder, ...fromPackages, ...fromMarketplace];
  await step("plugins list has each as loaded, with no error", () => cli.assertListed(plugins));

  const model = await modelConfig(claw);
  let gateway = await startGateway(claw.configure(model ?? {}));
  let chat = new Chat(gateway);
  for (const plugin of plugins) {
    await step(`the gateway serves ${plugin.id} ${plugin.version}`, () =>
      chat.assertServed(plugin),
    );
  }

  const fromChat = pingPlugin("from-chat");
  const replies = await changeInChat(chat, fromChat, bundle, cli.needsConsent);
  if (replies.some((reply) => reply.includes("Restart the gateway"))) {
    gateway = await step("the gateway restarts, as the replies ask", async () => {
      await gateway.stop();
      return startGateway(claw);
    });
    chat = new Chat(gateway);
  } else {
    note("the replies ask for no restart, so the same gateway has to apply both changes");
  }
  await checkChanges(chat, fromChat, bundle);

  const command = "the bundle's command reaches the model";
  if (model) await step(command, () => runBundleCommand(chat, bundle));
  else skipStep(command, "it needs OPENAI_API_KEY or --mock");

  if (isRelease) return;
  await gateway.stop();
  const test = "the checkout's test of a bundle's MCP server";
  if (existsSync(join(CHECKOUT, BUNDLE_MCP_TEST))) await step(test, runBundleMcpTest);
  else skipStep(test, `there is no ${BUNDLE_MCP_TEST}`);
});

async function installPackages(cli: PluginsCli): Promise<Plugin[]> {
  const archive = pingPlugin("from-tarball");
  const spec = pingPlugin("from-file-spec");
  await step("install from a tarball", () => cli.install(archive, tarball(archive)));
  await step("install from a file: spec", () => cli.install(spec, `file:${spec.dir}`));
  return [archive, spec];
}

async function installFromMarketplace(cli: PluginsCli, home: string): Promise<Plugin[]> {
  const { shorthand, explicit } = marketplace(home);
  await step("a marketplace lists its plugins", () => cli.assertOffered([shorthand, explicit]));
  await step("install PLUGIN@MARKETPLACE", () =>
    cli.install(shorthand, `${shorthand.id}@${MARKETPLACE}`),
  );
  await step("install with --marketplace", () =>
    cli.install(explicit, explicit.id, "--marketplace", MARKETPLACE),
  );
  const updated = await step("update, after a dry run", () => cli.update(shorthand));
  await step("inspect shows the method, tool, command, service and source", () =>
    cli.assertInspected(updated),
  );
  return [updated, explicit];
}

async function changeInChat(chat: Chat, plugin: Plugin, bundle: Bundle, consent: boolean) {
  const accept = consent ? " --accept-capabilities" : "";
  await step("/plugin list has the Claude bundle as disabled", async () => {
    assertHas(await chat.say("/plugin list"), `${bundle.id} [disabled]`);
  });
  const installed = await step("/plugin install", async () => {
    const flags = consent ? ` --force${accept}` : "";
    const reply = await chat.say(`/plugin install ${plugin.dir}${flags}`);
    assertHas(reply, `Installed plugin "${plugin.id}"`);
    return reply;
  });
  const enabled = await step("/plugin enable", async () => {
    const reply = await chat.say(`/plugin enable ${bundle.id}${accept}`);
    assertHas(reply, `Plugin "${bundle.id}" enabled`);
    return reply;
  });
  return [installed, enabled];
}

async function checkChanges(chat: Chat, plugin: Plugin, bundle: Bundle): Promise<void> {
  const shows = async (id: string, ...facts: string[]) => {
    const reply = await chat.say(`/plugin show ${id}`);
    for (const fact of ['"enabled": true', ...facts]) assertHas(reply, fact);
  };
  await step(`the gateway serves ${plugin.id}`, () => chat.awaitServed(plugin));
  await step("/plugin show has the new plugin and its method", () =>
    shows(plugin.id, '"status": "loaded"', `"${plugin.id}.ping"`),
  );
  await step("/plugin show has the Claude bundle as enabled", () =>
    shows(bundle.id, '"bundleFormat": "claude"'),
  );
}

/** Half of the token is in the bundle's file alone, and half in the message alone. */
async function runBundleCommand(chat: Chat, bundle: Bundle): Promise<void> {
  const argument = nonce("argument");
  const token = `${bundle.secret}-${argument}`;
  assertHas(await chat.say(`/office_hours ${argument}`), token);
  if (isMock) await whoWasTold(token);
}

async function modelConfig(claw: OpenClaw): Promise<Config | undefined> {
  if (isMock) return { ...mockModelConfig(), ...defaultModel(MOCK_MODEL) };
  const { OPENAI_API_KEY: apiKey, OPENAI_BASE_URL: baseUrl } = process.env;
  if (!apiKey) return undefined;
  const runtime = ownRuntime(await knownKeys(claw), "models.providers.*");
  const openai = {
    apiKey,
    baseUrl: baseUrl || "https://api.openai.com/v1",
    models: [],
    ...runtime,
  };
  return { models: { providers: { openai } }, ...defaultModel("openai/gpt-4.1-mini") };
}

function defaultModel(primary: string): Config {
  const model = { primary };
  if (atLeast("2026.6.9")) return { agents: { defaults: { model } } };
  note("the model gets an alias, since 2026.4.8 expands no bundle's command without one");
  return { agents: { defaults: { model, models: { [primary]: { alias: "probe" } } } } };
}

async function runBundleMcpTest(): Promise<void> {
  const script = firstScript("test:e2e:gateway", "test:e2e");
  let passed = false;
  const { cause } = await runInCheckout(
    ["pnpm", script, BUNDLE_MCP_TEST],
    prepareCheckout(),
    (line) => {
      passed ||= /Tests .*[1-9]\d* passed/.test(line);
    },
  );
  assert.ok(!cause, cause);
  assert.ok(passed, "Vitest passed no test");
}

// `openclaw plugins`, while no gateway runs. Each start of the CLI takes seconds.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Env, NO_BUNDLED_PLUGINS, OpenClaw } from "../lib/openclaw.ts";
import { selfDescription } from "../lib/self-description.ts";
import { MARKETPLACE, MARKETPLACE_TITLE, type Plugin, pingPlugin } from "./fixtures.ts";

type Diagnostic = { level: string; message: string };
type Listing = {
  plugins: { id: string; status: string; version?: string }[];
  diagnostics: Diagnostic[];
};
type Inspection = {
  gatewayMethods: string[];
  tools: { names: string[] }[];
  cliCommands: string[];
  services: string[];
  diagnostics: Diagnostic[];
  install?: { source: string; marketplaceSource?: string; marketplacePlugin?: string };
};

export class PluginsCli {
  private readonly claw: OpenClaw;
  /** Flags that came with later versions, asked of the help and so not tied to a date. */
  private readonly consent: string[];
  private readonly runtime: string[];
  private readonly env: Env;

  static async of(claw: OpenClaw): Promise<PluginsCli> {
    const offered = async (command: string, flag: string) => {
      const help = await selfDescription(claw, ["plugins", command, "--help"]);
      return help.includes(flag) ? [flag] : [];
    };
    const flags = await Promise.all([
      offered("install", "--accept-capabilities"),
      offered("inspect", "--runtime"),
    ]);
    return new PluginsCli(claw, ...flags, {});
  }

  private constructor(claw: OpenClaw, consent: string[], runtime: string[], env: Env) {
    this.claw = claw;
    this.consent = consent;
    this.runtime = runtime;
    this.env = env;
  }

  get needsConsent(): boolean {
    return this.consent.length > 0;
  }

  withoutBundled(): PluginsCli {
    return new PluginsCli(this.claw, this.consent, this.runtime, NO_BUNDLED_PLUGINS);
  }

  async install({ id }: Plugin, ...source: string[]): Promise<void> {
    const { stdout } = await this.plugins("install", ...source, "--force", ...this.consent);
    assert.ok(stdout.includes(`Installed plugin: ${id}`), `no word of ${id} in:\n${stdout}`);
  }

  async assertOffered(plugins: Plugin[]): Promise<void> {
    type Offer = { name: string; plugins: { name: string }[] };
    // The list comes from the home folder. With the installs' state it would take seven times as long.
    const empty = OpenClaw.fresh({ ...this.env, HOME: this.claw.home });
    const offer = await empty.json<Offer>(["plugins", "marketplace", "list", MARKETPLACE]);
    assert.equal(offer.name, MARKETPLACE_TITLE);
    assert.deepEqual(
      offer.plugins.map(({ name }) => name).sort(),
      plugins.map(({ id }) => id).sort(),
    );
  }

  /** Publishes a new version at the plugin's source, and updates to it after a dry run. */
  async update(old: Plugin): Promise<Plugin> {
    const next = pingPlugin(old.id, old.dir, "0.0.2");
    const { stdout } = await this.plugins("update", old.id, "--dry-run");
    assert.ok(stdout.includes(next.version), `the dry run names no new version:\n${stdout}`);
    const installed = join(this.claw.stateDir, "extensions", old.id, "package.json");
    const { version } = JSON.parse(readFileSync(installed, "utf8"));
    assert.equal(version, old.version, "the dry run changed the plugin");
    await this.plugins("update", old.id, ...this.consent);
    return next;
  }

  async assertListed(plugins: Plugin[]): Promise<void> {
    const listing = await this.claw.json<Listing>(["plugins", "list"], { env: this.env });
    assertNoErrors(listing.diagnostics);
    for (const { id, version } of plugins) {
      const entry = listing.plugins.find((plugin) => plugin.id === id);
      const listed = { id, status: entry?.status, version: entry?.version };
      assert.deepEqual(listed, { id, status: "loaded", version });
    }
  }

  async assertInspected({ id }: Plugin): Promise<void> {
    const inspect = ["plugins", "inspect", id, ...this.runtime];
    const report = await this.claw.json<Inspection>(inspect, { env: this.env });
    assertNoErrors(report.diagnostics);
    assert.deepEqual(report.gatewayMethods, [`${id}.ping`]);
    assert.deepEqual(
      report.tools.flatMap(({ names }) => names),
      [`${id}-tool`],
    );
    assert.deepEqual(report.cliCommands, [id]);
    assert.deepEqual(report.services, [`${id}-service`]);
    const { source, marketplaceSource, marketplacePlugin } = report.install ?? {};
    assert.deepEqual(
      [source, marketplaceSource, marketplacePlugin],
      ["marketplace", MARKETPLACE, id],
    );
  }

  private plugins(...args: string[]) {
    return this.claw.run(["plugins", ...args], { env: this.env });
  }
}

function assertNoErrors(diagnostics: Diagnostic[]): void {
  const errors = diagnostics.filter(({ level }) => level === "error");
  assert.ok(errors.length === 0, errors.map(({ message }) => message).join("; "));
}

// `openclaw onboard` and `configure`, by flags and on a terminal, each case in a fresh home.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { cases } from "./lib/cases.ts";
import { pathWith } from "./lib/files.ts";
import { NO_BUNDLED_PLUGINS, nodeArgs, OpenClaw } from "./lib/openclaw.ts";
import { nonce, note, probe } from "./lib/steps.ts";
import {
  assertAsked,
  assertExit,
  choose,
  converse,
  type Dialogue,
  no,
  tickFirst,
  type,
  yes,
} from "./lib/terminal.ts";
import { version } from "./lib/version.ts";

type Saved = {
  agents?: { defaults?: { workspace?: string } };
  channels?: Record<string, Record<string, unknown>>;
  gateway?: {
    mode?: string;
    bind?: string;
    port?: number;
    tailscale?: { mode?: string };
    remote?: { url?: string; token?: string };
  };
  skills?: { allowBundled?: string[]; install?: { nodeManager?: string } };
  wizard?: Record<string, string>;
};

const SKIPS = ["--skip-skills", "--skip-health"];
const LOCAL = ["--mode", "local", "--skip-channels", "--skip-daemon", "--skip-ui"];
const BY_FLAGS = ["onboard", "--non-interactive", "--accept-risk", ...SKIPS];
const QUICKSTART = [...BY_FLAGS, "--flow", "quickstart", ...LOCAL];
const WIZARD = ["onboard", "--flow", "manual", "--auth-choice", "skip", "--skip-search"];
const RISK = /I understand/;
const REMOTE_URL = "wss://gateway.example:18789";

await probe("onboard", async () => {
  note(`OpenClaw ${version()}`);
  await cases({
    "wizard: typed answers reach the config": wizard,
    "wizard: declining the risk fails and saves nothing": declined,
    local,
    remote,
    reset,
    channels,
    skills,
  });
});

async function wizard(): Promise<void> {
  const claw = OpenClaw.fresh();
  const workspace = join(claw.home, nonce("workspace"));
  const port = 19555;
  const outcome = await onTerminal(
    claw,
    [...WIZARD, ...SKIPS, ...LOCAL],
    [
      [RISK, yes],
      [/Workspace directory/, type(workspace)],
      [/Gateway port/, type(String(port))],
      [/Enable hooks|Configure plugins|Install optional plugins/, tickFirst],
      [/shell completion/, no],
    ],
  );
  assertExit(outcome, 0);
  assertAsked(outcome, RISK);
  assertLocalSetup(claw, workspace);
  assert.equal(claw.readConfig<Saved>().gateway?.port, port);
}

async function declined(): Promise<void> {
  const claw = OpenClaw.fresh(NO_BUNDLED_PLUGINS);
  const outcome = await onTerminal(claw, [...WIZARD, ...SKIPS, ...LOCAL], [[RISK, no]]);
  assertAsked(outcome, RISK);
  assertExit(outcome, 1);
  assert.ok(!existsSync(claw.configPath), "a config was written");
}

async function local(): Promise<void> {
  const claw = OpenClaw.fresh();
  await claw.run(QUICKSTART);
  assertLocalSetup(claw, claw.workspace);
}

async function remote(): Promise<void> {
  const claw = OpenClaw.fresh(NO_BUNDLED_PLUGINS);
  const token = nonce("token");
  const flags = ["--mode", "remote", "--remote-url", REMOTE_URL, "--remote-token", token];
  await claw.run([...BY_FLAGS, ...flags]);
  const saved = claw.readConfig<Saved>();
  assert.equal(saved.gateway?.mode, "remote");
  assert.equal(saved.gateway.remote?.url, REMOTE_URL);
  assert.equal(saved.gateway.remote.token, token);
  assertLastRun(saved, "onboard", "remote");
}

async function reset(): Promise<void> {
  // Older versions reset by way of `trash`, and without it keep everything.
  const PATH = pathWith({ trash: 'rm -rf -- "$@"' });
  const claw = OpenClaw.fresh({ PATH }).configure({
    gateway: { mode: "remote", remote: { url: REMOTE_URL, token: nonce("token") } },
  });
  await claw.run([...QUICKSTART, "--reset"]);
  assertLocalSetup(claw, claw.workspace);
  assert.equal(claw.readConfig<Saved>().gateway?.remote?.url, undefined);
}

async function channels(): Promise<void> {
  const claw = OpenClaw.fresh();
  const action = /^Channels|^Channel setup/;
  const outcome = await onTerminal(
    claw,
    ["configure", "--section", "channels"],
    [
      [action, choose(/^Remove channel config/)],
      [/Remove which channel/, choose(/^Done/)],
    ],
  );
  assertExit(outcome, 0);
  assertAsked(outcome, action);
  const saved = claw.readConfig<Saved>();
  for (const name of ["telegram", "discord", "slack"]) {
    const tokens = Object.keys(saved.channels?.[name] ?? {}).filter((key) => /token/i.test(key));
    assert.deepEqual(tokens, [], `channels.${name} has a token`);
  }
  assertLastRun(saved, "configure", "local");
}

async function skills(): Promise<void> {
  const seeded = { allowBundled: ["__none__"], install: { nodeManager: "bun" } };
  const claw = OpenClaw.fresh(NO_BUNDLED_PLUGINS).configure({ skills: seeded });
  const outcome = await onTerminal(
    claw,
    ["configure", "--section", "skills"],
    [[/Configure skills now/, no]],
  );
  assertExit(outcome, 0);
  const saved = claw.readConfig<Saved>();
  assert.deepEqual(saved.skills?.allowBundled, seeded.allowBundled);
  assert.equal(saved.skills?.install?.nodeManager, seeded.install.nodeManager);
  assertLastRun(saved, "configure", "local");
}

function onTerminal(claw: OpenClaw, args: string[], dialogue: Dialogue) {
  return converse([process.execPath, ...nodeArgs(args)], claw.env, dialogue);
}

function assertLocalSetup(claw: OpenClaw, workspace: string): void {
  const saved = claw.readConfig<Saved>();
  assert.equal(saved.agents?.defaults?.workspace, workspace);
  assert.equal(saved.gateway?.mode, "local");
  assert.equal(saved.gateway.bind, "loopback");
  assert.equal(saved.gateway.tailscale?.mode ?? "off", "off");
  assertLastRun(saved, "onboard", "local");
  assert.ok(existsSync(join(claw.stateDir, "agents/main/sessions")), "no sessions folder");
  const made = readdirSync(workspace);
  const missing = workspaceFiles(workspace).filter((file) => !made.includes(file));
  assert.ok(missing.length === 0, `the workspace lacks ${missing.join(", ")}`);
}

function workspaceFiles(workspace: string): string[] {
  const names = ["AGENTS", "BOOTSTRAP", "IDENTITY", "SOUL", "USER"];
  // Later versions keep the notes on tools in AGENTS.md itself.
  if (readFileSync(join(workspace, "AGENTS.md"), "utf8").includes("TOOLS.md")) names.push("TOOLS");
  return names.map((name) => `${name}.md`);
}

function assertLastRun({ wizard = {} }: Saved, command: string, mode: string): void {
  assert.deepEqual([wizard.lastRunCommand, wizard.lastRunMode], [command, mode]);
  assert.ok(wizard.lastRunAt && wizard.lastRunVersion, "the run's time or version is not saved");
}

// One installation sets up the gateway's service, and another's doctor takes it over; then the reverse.
import assert from "node:assert/strict";
import { cpSync, globSync, readFileSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { homedir, tmpdir, userInfo } from "node:os";
import { dirname, join } from "node:path";
import { cases } from "./lib/cases.ts";
import { isRelease } from "./lib/env.ts";
import { pathWith, tempDir } from "./lib/files.ts";
import { gatewayConfig } from "./lib/gateway.ts";
import { type Env, NO_BUNDLED_PLUGINS, nodeArgs, OpenClaw } from "./lib/openclaw.ts";
import { nonce, note, probe } from "./lib/steps.ts";
import { assertExit, converse, no, type Outcome, yes } from "./lib/terminal.ts";
import { APP, atLeast, packageJson, version } from "./lib/version.ts";

const UNIT = join(homedir(), ".config/systemd/user/openclaw-gateway.service");

// Later doctors repair unasked only a service that runs, which takes a real systemd on a real bus.
// They still offer the repair at a prompt, and no longer make it for a source tree. Only a whole
// run of doctor tells which kind this is, so it is spared where the answer is known.
let repairsUnasked = !atLeast("2026.9.6");

await probe("doctor-switch", async () => {
  note(`OpenClaw ${version()}`);
  const original = realpathSync(APP);
  const copy = packagedCopy("first");
  await cases({
    // The move back shows that doctor loads the bundled plugins.
    "the service moves from the original to a packaged copy": () =>
      moves(original, copy, NO_BUNDLED_PLUGINS),
    "the service moves back": () =>
      moves(copy, isRelease || repairsUnasked ? original : packagedCopy("second")),
  });
  note(
    repairsUnasked ? "doctor repairs with --repair --force --yes" : "doctor repairs at its prompt",
  );
});

async function moves(installer: string, repairer: string, env: Env = {}): Promise<void> {
  // Later versions manage a service only for the account's own home, so that is emptied instead.
  // With completion left in the shell's profile, doctor would spend seconds on writing it again.
  const claw = OpenClaw.withLogins({ ...systemdStandIns(), ...env });
  for (const path of [claw.stateDir, dirname(UNIT), join(homedir(), ".zshrc")]) {
    rmSync(path, { recursive: true, force: true });
  }
  claw.configure(gatewayConfig(nonce("token")));
  const run = async (root: string, ...args: string[]) => {
    const command = [process.execPath, ...nodeArgs(args, join(root, "openclaw.mjs"))];
    return converse(command, claw.env, [[/gateway service config/i, yes]], no);
  };
  assertMoved(await run(installer, "daemon", "install", "--force"), installer);
  if (repairsUnasked) {
    const outcome = await run(repairer, "doctor", "--repair", "--force", "--yes");
    if (unitRuns(repairer)) return assertExit(outcome, 0);
    repairsUnasked = false;
  }
  assertMoved(await run(repairer, "doctor"), repairer);
}

function assertMoved(outcome: Outcome, root: string): void {
  assertExit(outcome, 0);
  assert.ok(unitRuns(root), `the unit has ${execStart()}, not ${root}\n${outcome.screen}`);
}

function unitRuns(root: string): boolean {
  const entry = execStart()?.match(/\/[^\s"]+\/dist\/index\.m?js\b/)?.[0];
  return entry !== undefined && realpathSync(entry).startsWith(`${root}/dist/`);
}

function execStart(): string | undefined {
  return readFileSync(UNIT, "utf8").match(/^ExecStart=.*/m)?.[0];
}

/**
 * What npm would install: the package's `files`, with the image's dependencies. Its path is the
 * same in each run, as the cache of compiled code goes by paths.
 */
function packagedCopy(name: string): string {
  const root = join(tmpdir(), name, "lib/node_modules/openclaw");
  // Left by an earlier try in `ocdock shell`.
  rmSync(root, { recursive: true, force: true });
  const { files } = packageJson();
  const patterns = ["package.json", ...files.filter((pattern) => !pattern.startsWith("!"))];
  for (const path of globSync(patterns, { cwd: APP })) {
    cpSync(join(APP, path), join(root, path), { recursive: true });
  }
  symlinkSync(join(APP, "node_modules"), join(root, "node_modules"));
  return root;
}

function systemdStandIns(): Env {
  const script = join(import.meta.dirname, "fixtures/systemd.sh");
  const standIn = (name: string) => [name, `set -- ${name} "$@"; . ${script}`];
  const programs = Object.fromEntries(["systemctl", "busctl", "loginctl"].map(standIn));
  return {
    // Doctor looks for them on the service's PATH too, which has this folder.
    PATH: pathWith(programs, join(homedir(), ".local/bin")),
    USER: userInfo().username,
    DBUS_SESSION_BUS_ADDRESS: `unix:path=${tempDir("bus")}/absent`,
    // Nothing starts the service. Without an address, doctor waits 15 s for a gateway to come up.
    OPENCLAW_GATEWAY_URL: "ws://127.0.0.1:18789",
  };
}

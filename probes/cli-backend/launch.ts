// Hands a release the settings that say how to start the CLI.
import assert from "node:assert/strict";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { AgentCli } from "../agents/clis.ts";
import type { OpenClaw } from "../lib/openclaw.ts";
import { version } from "../lib/version.ts";
import { listSetting, PREFIX, setting } from "./cell.ts";

/** For releases that have `agents.defaults.cliBackends`. */
export function launchByConfig(claw: OpenClaw, cli: AgentCli): void {
  const kept = (listSetting("PRESERVE_ENV") ?? []).filter((name) => process.env[name]);
  const backend = {
    command: setting("COMMAND") ?? cli.name,
    args: listSetting("ARGS"),
    clearEnv: listSetting("CLEAR_ENV"),
    imageArg: setting("IMAGE_ARG"),
    imageMode: setting("IMAGE_MODE"),
    // OpenClaw fills these in as it reads the config, so no key is written to the file.
    env: Object.fromEntries(kept.map((name) => [name, `\${${name}}`])),
  };
  claw.configure({ agents: { defaults: { cliBackends: { [cli.backend]: backend } } } });
}

/** Later releases find the CLI on the `PATH`, read PRESERVE_ENV themselves, and fix the rest. */
export function launchByPath(claw: OpenClaw, cli: AgentCli): void {
  for (const name of ["ARGS", "CLEAR_ENV", "IMAGE_ARG", "IMAGE_MODE"]) {
    const advice = `${PREFIX}${name} is set, but OpenClaw ${version()} has no such setting; unset it`;
    assert.ok(!setting(name), advice);
  }
  if (!setting("COMMAND")) return;
  const bin = mkdtempSync(join(tmpdir(), "bin-"));
  const script = `#!/bin/sh\nPATH=\${PATH#*${bin}:}\nexec "$${PREFIX}COMMAND" "$@"\n`;
  writeFileSync(join(bin, cli.name), script, { mode: 0o755 });
  claw.env.PATH = `${bin}:${claw.env.PATH}`;
}

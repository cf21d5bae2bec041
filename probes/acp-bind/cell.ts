// The agent of this cell, and the command that starts it as an ACP server.
import { ACP_AGENTS } from "../agents/acp-agents.ts";
import { type AcpAgent, noteVersion, prepareCli } from "../agents/clis.ts";
import { readAtHome, writeAtHome } from "../agents/home.ts";
import { note } from "../lib/steps.ts";
import { pluginDependencies } from "./plugin.ts";

export function prepareCell(): { cli: AcpAgent; command: string } {
  const cli = prepareCli("MATRIX_AGENT", ACP_AGENTS);
  const variable = "OPENCLAW_LIVE_ACP_BIND_AGENT_COMMAND";
  const given = process.env[`${variable}_${cli.name.toUpperCase()}`] || process.env[variable];
  if (given) note(`agent command ${given}`);
  else {
    for (const name of cli.acp.packages) {
      // Given an adapter's usual name, the plugin starts its own copy if it has one.
      const own = pluginDependencies()[name];
      if (own) note(`${name} ${own}, which OpenClaw brings`);
      else noteVersion(name, cli.acp.prefix);
    }
  }
  if (cli.name === "codex") {
    // Later versions give Codex a home of their own, and bring only a key in a variable there.
    const login = JSON.stringify(readAtHome(".codex/auth.json"));
    writeAtHome(".openclaw/acpx/codex-home/auth.json", login);
  }
  return { cli, command: given || cli.acp.command };
}

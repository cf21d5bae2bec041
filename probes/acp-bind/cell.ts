// The agent of this cell, and the command that starts it as an ACP server.
import { ACP_AGENTS } from "../agents/acp-agents.ts";
import { type AcpAgent, noteVersion, prepareCli } from "../agents/clis.ts";
import { note } from "../lib/steps.ts";

export function prepareCell(): { cli: AcpAgent; command: string } {
  const cli = prepareCli("MATRIX_AGENT", ACP_AGENTS);
  const variable = "OPENCLAW_LIVE_ACP_BIND_AGENT_COMMAND";
  const given = process.env[`${variable}_${cli.name.toUpperCase()}`] || process.env[variable];
  if (given) note(`agent command ${given}`);
  else for (const name of cli.acp.packages) noteVersion(name, cli.acp.prefix);
  return { cli, command: given || cli.acp.command };
}

// An agent starts OpenClaw's MCP bridge itself, so under the checkout's test the bridge lacks two things.
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { pathWith, tempDir } from "../lib/files.ts";
import { note } from "../lib/steps.ts";
import { APP } from "../lib/version.ts";

const BUILT_BRIDGE = "dist/mcp/openclaw-tools-serve.js";

// The test has these only in variables, which Codex and Gemini keep from an MCP server.
// An installation has them in its config.
const SAVE_ADDRESS = `mkdir -p ~/.openclaw
printf '{"gateway":{"mode":"local","port":%s,"auth":{"mode":"token","token":"%s"}}}' \\
  "$OPENCLAW_GATEWAY_PORT" "$OPENCLAW_GATEWAY_TOKEN" > ~/.openclaw/openclaw.json`;

// The source's imports resolve only by a tsconfig.json in the agent's working folder.
const SAVE_TSCONFIG = `[ -e tsconfig.json ] || echo '{"extends":"${APP}/tsconfig.json"}' > tsconfig.json`;

/** The same command, by way of a script that keeps the program's name, which OpenClaw goes by. */
export function withBridgeSetUp(command: string): string {
  const [program = "", ...args] = command.split(" ");
  const lines = [SAVE_ADDRESS];
  if (!existsSync(join(APP, BUILT_BRIDGE))) {
    note(`the build has no ${BUILT_BRIDGE}, so the MCP bridge runs from its source`);
    lines.push(SAVE_TSCONFIG);
  }
  const bin = tempDir("agent");
  pathWith({ [basename(program)]: [...lines, `exec ${program} "$@"`].join("\n") }, bin);
  return [join(bin, basename(program)), ...args].join(" ");
}

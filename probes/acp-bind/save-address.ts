// Preloaded into each Node process of the checkout's test. The test has its gateway's address only
// in variables, which Codex and Gemini keep from an MCP server. An installation has it in its config.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";

const { OPENCLAW_GATEWAY_PORT: port, OPENCLAW_GATEWAY_TOKEN: token } = process.env;
const path = join(homedir(), ".openclaw/openclaw.json");
if (port && token && !existsSync(path)) {
  const gateway = { mode: "local", port: Number(port), auth: { mode: "token", token } };
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, JSON.stringify({ gateway }), { mode: 0o600 });
}

// An agent starts OpenClaw's MCP bridge itself, so under the checkout's test the bridge needs help.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { join } from "node:path";
import { writeAtHome } from "../agents/home.ts";
import { causeIn } from "../lib/cause.ts";
import type { Env } from "../lib/openclaw.ts";
import { note, step } from "../lib/steps.ts";
import { APP } from "../lib/version.ts";

const BUILT = "dist/mcp/openclaw-tools-serve.js";
const SOURCE = join(APP, "src/mcp/openclaw-tools-serve.ts");

/** Gives the variables for the test. */
export async function prepareBridge(): Promise<Env> {
  if (!existsSync(join(APP, BUILT)) && existsSync(SOURCE)) {
    note(`the build has no ${BUILT}, so the MCP bridge runs from its source`);
    // Its imports resolve only by a tsconfig.json at or above the agent's working folder.
    writeAtHome("tsconfig.json", JSON.stringify({ extends: `${APP}/tsconfig.json` }));
    await step("the MCP bridge offers its cron tool", compileBridge);
  }
  const preload = join(import.meta.dirname, "save-address.ts");
  return { NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ""} --import ${preload}` };
}

/** This also fills tsx's cache. Without that, the bridge starts more slowly than an agent waits. */
function compileBridge(): void {
  const tsx = createRequire(SOURCE).resolve("tsx");
  const request = { jsonrpc: "2.0", id: 1, method: "tools/list" };
  const { stdout, stderr } = spawnSync(process.execPath, ["--import", tsx, SOURCE], {
    cwd: homedir(),
    input: `${JSON.stringify(request)}\n`,
    encoding: "utf8",
  });
  assert.ok(stdout.includes('"name":"cron"'), causeIn(stderr, "it listed no such tool"));
}

// An agent and a real stdio MCP server. The tools' secret is in no prompt, and the server logs each call.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { agentTurn, assertHas } from "./lib/agent.ts";
import { tempDir, writeFiles } from "./lib/files.ts";
import { NO_UPKEEP, startGateway } from "./lib/gateway.ts";
import { OpenClaw } from "./lib/openclaw.ts";
import { callTools, echo } from "./lib/prompts.ts";
import { mockModelConfig, whoWasTold } from "./lib/provider.ts";
import type { Rpc } from "./lib/rpc.ts";
import { knownKeys } from "./lib/schema.ts";
import { nonce, note, probe, skip, step, waitFor } from "./lib/steps.ts";
import { version } from "./lib/version.ts";
import type { Call } from "./mcp-tools/server.ts";

type CronEvent = { jobId: string; action: string; status?: string; error?: string };

const CRON_TIMEOUT_MS = 300_000;
const EXIT_TIMEOUT_MS = 30_000;
const LOG = join(writeFiles(tempDir("mcp"), { calls: "" }), "calls");
const SECRET = nonce("secret");

await probe("mcp-tools", async () => {
  note(`OpenClaw ${version()}`);
  const claw = OpenClaw.fresh();
  const knows = await knownKeys(claw);
  if (!knows("mcp.servers")) skip(`OpenClaw ${version()} has no mcp.servers in its config`);
  const args = [join(import.meta.dirname, "mcp-tools/server.ts"), LOG, SECRET];
  claw.configure(mockModelConfig(), NO_UPKEEP, {
    mcp: { servers: { probe: { command: process.execPath, args } } },
    tools: { deny: ["probe__denied"] },
    agents: { defaults: { skipBootstrap: true, heartbeat: { every: "0m" } } },
  });
  const gateway = await startGateway(claw, { env: { OPENCLAW_SKIP_CRON: undefined } });
  let rpc = await gateway.connect();
  const ask = async (prompt: string) => (await agentTurn(rpc, "agent:main:main", prompt)).text;

  const promptFor = await step("the agent is offered tools", async () => {
    const token = nonce();
    assertHas(await ask(echo(token)), token);
    return promptsFor((await whoWasTold(token)).tools);
  });
  const assertRefused = async (tool: string) => {
    const before = calls().length;
    const reply = await ask(promptFor(tool));
    assert.equal(calls().length, before, `the server's tool "${tool}" was called: ${reply}`);
  };

  await step("it calls the server's tool", async () => {
    assertHas(await ask(promptFor("allowed")), `${SECRET}-allowed`);
  });
  await step("it cannot call a tool that is denied by name", () => assertRefused("denied"));
  const { pid } = await step("a cron run calls the tool", () =>
    runCronJob(rpc, promptFor("allowed")),
  );
  await step("the server of the cron run ends with it", () =>
    waitFor(`the server's process ${pid} to end`, () => !isRunning(pid), EXIT_TIMEOUT_MS),
  );
  await step("the agent can call no tool once bundle-mcp is denied", async () => {
    // Some versions give no sign of having reloaded a change under `tools`.
    await gateway.stop();
    claw.configure({ tools: { deny: ["bundle-mcp"] } });
    rpc = await (await startGateway(claw)).connect();
    await assertRefused("allowed");
  });
});

/** Later versions keep MCP tools out of the request, and have the model reach them by `tool_call`. */
function promptsFor(offered: string[]): (tool: string) => string {
  if (offered.includes("probe__allowed")) {
    return (tool) => callTools({ name: `probe__${tool}`, args: {} });
  }
  assert.ok(offered.includes("tool_call"), `the MCP tool is not among ${offered.join(", ")}`);
  note("the agent reaches MCP tools through tool_call");
  return (tool) => callTools({ name: "tool_call", args: { id: `probe__${tool}`, args: {} } });
}

/** Runs a job in a session of its own, and gives the call that it made. */
async function runCronJob(rpc: Rpc, message: string): Promise<Call> {
  const before = calls().length;
  const { id } = await rpc.request<{ id: string }>("cron.add", {
    name: nonce("job"),
    enabled: true,
    schedule: { kind: "every", everyMs: 24 * 60 * 60 * 1000 },
    sessionTarget: "isolated",
    wakeMode: "next-heartbeat",
    payload: { kind: "agentTurn", message },
    delivery: { mode: "none" },
  });
  await rpc.request("cron.run", { id, mode: "force" });
  const isEnd = ({ jobId, action }: CronEvent) => jobId === id && action === "finished";
  const { status, error } = await rpc.event("cron", isEnd, CRON_TIMEOUT_MS);
  assert.equal(status, "ok", `the run ended as ${status}: ${error}`);
  const call = calls()[before];
  assert.ok(call, "the run did not call the server");
  return call;
}

function calls(): Call[] {
  const lines = readFileSync(LOG, "utf8").split("\n").filter(Boolean);
  return lines.map((line) => JSON.parse(line));
}

/** A process that has ended has no program, even before it is reaped. */
function isRunning(pid: number): boolean {
  return existsSync(`/proc/${pid}/exe`);
}

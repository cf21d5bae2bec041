// An agent adds a cron job through OpenClaw's MCP tools; the gateway's CLI has to list it.
import assert from "node:assert/strict";
import type { Gateway } from "../lib/gateway.ts";
import { NO_BUNDLED_PLUGINS, OpenClaw } from "../lib/openclaw.ts";
import { callTools } from "../lib/prompts.ts";
import { nonce } from "../lib/steps.ts";

const ATTEMPTS = 2;
const WEEK_MS = 7 * 24 * 60 * 60 * 1000;

type Job = {
  name: string;
  agentId?: string;
  sessionKey?: string;
  sessionTarget?: string;
  payload?: { kind?: string; message?: string };
};

/** `ask` takes one turn in the session `sessionKey` and gives the reply. */
export async function checkCron(
  gateway: Gateway,
  sessionKey: string,
  ask: (prompt: string) => Promise<string>,
): Promise<void> {
  const job = {
    name: nonce("job"),
    schedule: { kind: "at", at: new Date(Date.now() + WEEK_MS).toISOString() },
    payload: { kind: "agentTurn", message: nonce("message") },
    sessionTarget: "current",
    enabled: true,
  };
  let listed: Job | undefined;
  let reply = "";
  for (let attempt = 0; attempt < ATTEMPTS && !listed; attempt++) {
    reply = await ask(callTools({ name: "cron or automations", args: { action: "add", job } }));
    // From a home of its own, all that the CLI knows comes through the gateway.
    const claw = OpenClaw.fresh(NO_BUNDLED_PLUGINS);
    const { jobs } = await claw.json<{ jobs: Job[] }>(["cron", "list", "--all", ...gateway.flags]);
    listed = jobs.find(({ name }) => name === job.name);
  }
  assert.ok(listed, `\`openclaw cron list\` lacks ${job.name}; the agent said: ${reply}`);

  const { payload, agentId, sessionTarget = "" } = listed;
  assert.deepEqual(
    { kind: payload?.kind, message: payload?.message, agentId, sessionKey: listed.sessionKey },
    { ...job.payload, agentId: sessionKey.split(":")[1], sessionKey },
  );
  // Older releases spell `current` out.
  const targets = ["current", `session:${sessionKey}`];
  assert.ok(targets.includes(sessionTarget), `the job's sessionTarget is ${sessionTarget}`);
}

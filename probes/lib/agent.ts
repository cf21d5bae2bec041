// One turn of a gateway's agent.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { Rpc } from "./rpc.ts";

export type Attachment = { mimeType: string; fileName: string; content: string };
export type TurnOptions = { attachments?: Attachment[]; timeoutMs?: number };

export type TurnMeta = {
  /** Who answered. */
  agentMeta?: { provider?: string; model?: string };
  executionTrace?: { runner?: string; winnerProvider?: string };
  systemPromptReport?: { injectedWorkspaceFiles?: { name: string }[] };
};

type Final = { status: string; result?: { payloads?: { text?: string }[]; meta?: TurnMeta } };

type ChatEvent = {
  runId: string;
  state: string;
  errorMessage?: string;
  message?: { content?: { text?: string }[] };
};

const CHAT_ENDS = ["final", "error", "aborted"];
const TURN_TIMEOUT_MS = 300_000;

export async function agentTurn(
  rpc: Rpc,
  sessionKey: string,
  message: string,
  { attachments, timeoutMs = TURN_TIMEOUT_MS }: TurnOptions = {},
): Promise<{ text: string; meta: TurnMeta }> {
  const params = { sessionKey, message, attachments, idempotencyKey: randomUUID(), deliver: false };
  const final = await rpc.requestFinal<Final>("agent", params, timeoutMs);
  const text = (final.result?.payloads ?? []).map((payload) => payload.text ?? "").join("\n");
  assert.equal(final.status, "ok", `the turn ended as ${final.status}: ${text}`);
  return { text, meta: final.result?.meta ?? {} };
}

/** The same by way of an operator's chat, where the sender counts as the agent's owner. */
export async function chatTurn(rpc: Rpc, sessionKey: string, message: string): Promise<string> {
  const params = { sessionKey, message, idempotencyKey: randomUUID() };
  const { runId } = await rpc.request<{ runId: string }>("chat.send", params);
  const isEnd = (event: ChatEvent) => event.runId === runId && CHAT_ENDS.includes(event.state);
  const end = await rpc.event("chat", isEnd, TURN_TIMEOUT_MS);
  assert.equal(end.state, "final", `the turn ended as ${end.state}: ${end.errorMessage}`);
  return (end.message?.content ?? []).map(({ text }) => text ?? "").join("\n");
}

export function assertHas(reply: string, wanted: string): void {
  assert.ok(reply.includes(wanted), `expected ${wanted} in the reply ${JSON.stringify(reply)}`);
}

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

export async function agentTurn(
  rpc: Rpc,
  sessionKey: string,
  message: string,
  { attachments, timeoutMs = 300_000 }: TurnOptions = {},
): Promise<{ text: string; meta: TurnMeta }> {
  const params = { sessionKey, message, attachments, idempotencyKey: randomUUID(), deliver: false };
  const final = await rpc.requestFinal<Final>("agent", params, timeoutMs);
  const text = (final.result?.payloads ?? []).map((payload) => payload.text ?? "").join("\n");
  assert.equal(final.status, "ok", `the turn ended as ${final.status}: ${text}`);
  return { text, meta: final.result?.meta ?? {} };
}

export function assertHas(reply: string, wanted: string): void {
  assert.ok(reply.includes(wanted), `expected ${wanted} in the reply ${JSON.stringify(reply)}`);
}

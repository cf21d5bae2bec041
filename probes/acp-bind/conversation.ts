// One direct conversation on the channel in ./channel.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { Attachment } from "../lib/agent.ts";
import type { OpenClaw } from "../lib/openclaw.ts";
import type { Rpc } from "../lib/rpc.ts";
import { nonce, waitFor } from "../lib/steps.ts";
import { APP } from "../lib/version.ts";

export const CHANNEL = "probe-chat";
// A gateway's first answers wait for its model catalog, which a busy machine takes minutes to load.
const TIMEOUT_MS = 400_000;

type Message = { role: string; model?: string; content?: string | { text?: string }[] };
export type Reply = { sessionKey: string; text: string; model?: string };

export function installChannel(claw: OpenClaw): void {
  const folder = join(claw.stateDir, "extensions", CHANNEL);
  cpSync(join(import.meta.dirname, "channel"), folder, { recursive: true });
  // Node can then import the plugin SDK itself; OpenClaw's fallback compiles it, for minutes.
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(APP, join(folder, "node_modules", "openclaw"));
  claw.configure({ plugins: { entries: { [CHANNEL]: { enabled: true } } } });
}

export class Conversation {
  private readonly rpc: Rpc;
  private readonly to = `user:${nonce("probe")}`;

  constructor(rpc: Rpc) {
    this.rpc = rpc;
  }

  /** Sends a message wherever OpenClaw routes the conversation, and reads that transcript. */
  async say(message: string, attachments?: Attachment[]): Promise<Reply> {
    const { rpc, to } = this;
    const { sessionKey } = await rpc.request<{ sessionKey: string }>(
      `${CHANNEL}.route`,
      { to },
      TIMEOUT_MS,
    );
    const earlier = (await this.replies(sessionKey)).length;
    const { runId } = await rpc.request<{ runId: string }>(
      "chat.send",
      {
        sessionKey,
        message,
        attachments,
        idempotencyKey: randomUUID(),
        originatingChannel: CHANNEL,
        originatingTo: to,
        originatingAccountId: "default",
      },
      TIMEOUT_MS,
    );
    const wait = { runId, timeoutMs: TIMEOUT_MS };
    const end = await rpc.request<{ status: string }>("agent.wait", wait, TIMEOUT_MS + 30_000);
    assert.equal(end.status, "ok", `the turn ended as ${JSON.stringify(end)}`);
    const newest = async () => (await this.replies(sessionKey)).slice(earlier).at(-1);
    return waitFor(`a reply in the transcript of ${sessionKey}`, newest, 60_000);
  }

  private async replies(sessionKey: string): Promise<Reply[]> {
    const { messages } = await this.rpc.request<{ messages: Message[] }>(
      "chat.history",
      {
        sessionKey,
        limit: 200,
      },
      TIMEOUT_MS,
    );
    return messages
      .filter(({ role }) => role === "assistant")
      .map(({ model, content = [] }) => ({
        sessionKey,
        model,
        text: typeof content === "string" ? content : content.map(({ text }) => text).join(""),
      }));
  }
}

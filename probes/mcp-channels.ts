// A channel's conversation through `openclaw mcp serve`: reading, events, sending, and Claude's frames.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Attachment } from "./lib/agent.ts";
import { NO_UPKEEP, startGateway } from "./lib/gateway.ts";
import { codeImage } from "./lib/image.ts";
import { NO_BUNDLED_PLUGINS, OpenClaw } from "./lib/openclaw.ts";
import { callTools, echo } from "./lib/prompts.ts";
import { mockModelConfig } from "./lib/provider.ts";
import type { Rpc } from "./lib/rpc.ts";
import { nonce, note, probe, step, waitFor } from "./lib/steps.ts";
import { version } from "./lib/version.ts";
import { Bridge } from "./mcp-channels/bridge.ts";
import { addOutboxChannel, CHANNEL } from "./mcp-channels/outbox.ts";

type Conversation = { sessionKey: string; channel: string; to: string };
type Message = { role: string; MediaTypes?: string[]; __openclaw?: { id?: string } };
type QueuedEvent = { cursor: number; type: string; role?: string; text?: string };

const SESSION = "agent:main:main";
const ROUTE: Conversation = { sessionKey: SESSION, channel: CHANNEL, to: nonce("peer") };
const IN_SESSION = { session_key: SESSION };
const TURN_TIMEOUT_MS = 300_000;

await probe("mcp-channels", async () => {
  note(`OpenClaw ${version()}`);
  const claw = OpenClaw.fresh(NO_BUNDLED_PLUGINS).configure(mockModelConfig(), NO_UPKEEP, {
    plugins: { allow: [CHANNEL] },
  });
  const delivered = addOutboxChannel(claw);
  // The outbox is the only channel. Told to skip channels, 2026.4.8 would not load it.
  const gateway = await startGateway(claw, { env: { OPENCLAW_SKIP_CHANNELS: undefined } });
  const rpc = await gateway.connect();
  await rpc.request("sessions.subscribe");

  const seed = nonce();
  await step("a message with an image opens a conversation", () =>
    receive(rpc, echo(seed), [codeImage().attachment]),
  );
  const bridge = await step("mcp serve starts and offers Claude's channel", async () => {
    const started = await Bridge.start(gateway);
    assert.ok(started.experimentalCapabilities().includes("claude/channel"));
    return started;
  });

  await readConversation(bridge, seed, () => readImageFile(rpc, claw.workspace));
  await followEvents(bridge, rpc);
  await step("messages_send reaches the channel, on the conversation's route", async () => {
    const text = nonce();
    await bridge.tool("messages_send", { ...IN_SESSION, text });
    const sent = await waitFor("a delivery", () => delivered().find((one) => one.text === text));
    assert.deepEqual(sent, { to: ROUTE.to, text, accountId: "default" });
  });
  await step("a reply of yes allows Claude's permission request", () =>
    askPermission(bridge, rpc, "abcde", "yes", "allow"),
  );
  await step("a reply of no denies one", () => askPermission(bridge, rpc, "fghij", "no", "deny"));
});

async function readConversation(
  bridge: Bridge,
  seed: string,
  addImageBlock: () => Promise<void>,
): Promise<void> {
  const routeOf = ({ sessionKey, channel, to }: Conversation) => ({ sessionKey, channel, to });
  await step("conversations_list and conversation_get have its route", async () => {
    const list = await bridge.tool<{ conversations: Conversation[] }>("conversations_list");
    assert.deepEqual(list.conversations.map(routeOf), [ROUTE]);
    const one = await bridge.tool<{ conversation: Conversation }>("conversation_get", IN_SESSION);
    assert.deepEqual(routeOf(one.conversation), ROUTE);
  });
  const read = async () =>
    (await bridge.tool<{ messages: Message[] }>("messages_read", IN_SESSION)).messages;
  const attachmentsOf = async (message?: Message) => {
    const args = { ...IN_SESSION, message_id: message?.__openclaw?.id };
    return (await bridge.tool<{ attachments: unknown[] }>("attachments_fetch", args)).attachments;
  };
  const sent = await step("messages_read has the message and its reply", async () => {
    const turn = (await read()).filter((message) => JSON.stringify(message).includes(seed));
    assert.deepEqual(
      turn.map(({ role }) => role),
      ["user", "assistant"],
    );
    return turn[0];
  });
  await step("attachments_fetch has an image", async () => {
    let attachments = await attachmentsOf(sent);
    if (attachments.length === 0 && sent?.MediaTypes?.includes("image/png")) {
      note(
        "a sent image is kept outside its message's content, so one that a tool read is fetched",
      );
      await addImageBlock();
      attachments = await attachmentsOf((await read()).find(({ role }) => role === "toolResult"));
    }
    assert.equal(attachments.length, 1, `it gave ${JSON.stringify(attachments)}`);
    assert.match(JSON.stringify(attachments), /image\/png/);
  });
}

function readImageFile(rpc: Rpc, workspace: string): Promise<void> {
  const path = join(workspace, "number.png");
  writeFileSync(path, codeImage().attachment.content, "base64");
  return receive(rpc, callTools({ name: "read", args: { path } }));
}

async function followEvents(bridge: Bridge, rpc: Rpc): Promise<void> {
  await step("events_wait and events_poll have an assistant's message", async () => {
    const text = nonce();
    const [event] = await Promise.all([
      queued(bridge, "assistant", text),
      rpc.request("chat.inject", { sessionKey: SESSION, message: text }),
    ]);
    const { events } = await bridge.tool<{ events: QueuedEvent[] }>("events_poll", {
      ...IN_SESSION,
      after_cursor: event.cursor - 1,
    });
    assert.equal(events[0]?.text, text);
  });
  const text = nonce();
  await step("a user's message reaches the queue and an operator's socket", async () => {
    await receive(rpc, echo(text));
    await queued(bridge, "user", text);
    await rpc.event("session.message", (payload) => JSON.stringify(payload).includes(text));
  });
  await step("it arrives as a raw notifications/claude/channel frame", async () => {
    const { meta } = await bridge.notification<{ content: string; meta: Record<string, string> }>(
      "notifications/claude/channel",
      ({ content }) => content.includes(text),
    );
    assert.deepEqual({ sessionKey: meta.session_key, channel: meta.channel, to: meta.to }, ROUTE);
  });
}

async function askPermission(bridge: Bridge, rpc: Rpc, id: string, reply: string, wanted: string) {
  await bridge.notify("notifications/claude/channel/permission_request", {
    request_id: id,
    tool_name: "Bash",
    description: "List the files",
    input_preview: '{"command":"ls"}',
  });
  // A notification has no answer; one to a later request shows that it has been read.
  await bridge.tool("events_poll");
  await receive(rpc, `${reply} ${id}`);
  const { behavior } = await bridge.notification<{ request_id: string; behavior: string }>(
    "notifications/claude/channel/permission",
    ({ request_id }) => request_id === id,
  );
  assert.equal(behavior, wanted);
}

/** Hands the gateway a message as if from the channel, and waits for the agent's turn to end. */
async function receive(rpc: Rpc, message: string, attachments?: Attachment[]): Promise<void> {
  const { runId } = await rpc.request<{ runId: string }>("chat.send", {
    sessionKey: SESSION,
    message,
    attachments,
    idempotencyKey: randomUUID(),
    originatingChannel: ROUTE.channel,
    originatingTo: ROUTE.to,
    originatingAccountId: "default",
  });
  const wait = { runId, timeoutMs: TURN_TIMEOUT_MS };
  const { status } = await rpc.request<{ status: string }>("agent.wait", wait, TURN_TIMEOUT_MS);
  assert.equal(status, "ok", `the agent's turn ended as ${status}`);
}

/** Follows the queue from its start to the message with this role and text. */
async function queued(bridge: Bridge, role: string, text: string): Promise<QueuedEvent> {
  for (let cursor = 0; ; ) {
    const { event } = await bridge.tool<{ event: QueuedEvent | null }>("events_wait", {
      ...IN_SESSION,
      after_cursor: cursor,
      timeout_ms: 60_000,
    });
    assert.ok(event, `no event came for the ${role}'s message`);
    if (event.type === "message" && event.role === role && event.text?.includes(text)) return event;
    cursor = event.cursor;
  }
}

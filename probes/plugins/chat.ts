// An operator's view of a gateway that may restart after any change to its plugins.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { type Gateway, unlessStarting } from "../lib/gateway.ts";
import type { Rpc } from "../lib/rpc.ts";
import { nonce, waitFor } from "../lib/steps.ts";
import type { Plugin } from "./fixtures.ts";

type Message = { role: string; content: string | { text?: string }[] };

const TIMEOUT_MS = 300_000;

export class Chat {
  private readonly gateway: Gateway;
  private rpc: Rpc | undefined;

  constructor(gateway: Gateway) {
    this.gateway = gateway;
  }

  /** Sends a message in a new session and gives the first reply. */
  async say(message: string): Promise<string> {
    const sessionKey = nonce("plugins");
    await this.call("chat.send", { sessionKey, message, idempotencyKey: randomUUID() });
    const reply = async () => {
      const { messages } = await this.call<{ messages: Message[] }>("chat.history", { sessionKey });
      return messages
        .filter(({ role }) => role === "assistant")
        .map(textOf)
        .find(Boolean);
    };
    return waitFor(`a reply to ${message}`, reply, TIMEOUT_MS);
  }

  async assertServed({ id, version, secret }: Plugin): Promise<void> {
    assert.deepEqual(await this.call(`${id}.ping`, {}), { version, secret });
  }

  /** Tries again on a new connection if a restart takes the last one. */
  private call<T>(method: string, params: object): Promise<T> {
    const attempt = async () => {
      this.rpc ??= await this.gateway.connect();
      try {
        return await this.rpc.request<T>(method, params);
      } catch (error) {
        this.rpc.close();
        this.rpc = undefined;
        return unlessStarting(error);
      }
    };
    return waitFor(`an answer to ${method}`, attempt, TIMEOUT_MS);
  }
}

function textOf({ content }: Message): string {
  return typeof content === "string" ? content : content.map(({ text }) => text ?? "").join("");
}

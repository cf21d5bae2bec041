// An operator's view of a gateway that may restart after any change to its plugins.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { type Gateway, unlessStarting } from "../lib/gateway.ts";
import type { Rpc } from "../lib/rpc.ts";
import { nonce, note, waitFor } from "../lib/steps.ts";
import type { Plugin } from "./fixtures.ts";

type Message = { role: string; content: string | { text?: string }[] };

const TIMEOUT_MS = 300_000;
const RELOADED = "bound to a retired registry generation";

export class Chat {
  private readonly gateway: Gateway;
  private rpc: Rpc | undefined;

  constructor(gateway: Gateway) {
    this.gateway = gateway;
  }

  /** Sends a message in a new session and gives the first reply. */
  async say(message: string): Promise<string> {
    let sessionKey = await this.send(message);
    const reply = async () => {
      if (this.droppedByReload(sessionKey)) {
        note(`the gateway dropped ${message} while it reloaded its plugins, and got it again`);
        sessionKey = await this.send(message);
      }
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

  /** A gateway that loads a new plugin by restarting itself first finishes the replies under way. */
  async awaitServed(plugin: Plugin): Promise<void> {
    const isServed = () =>
      this.assertServed(plugin).then(
        () => true,
        (error) => (/unknown method/.test(error.message) ? false : Promise.reject(error)),
      );
    await waitFor(`the gateway to know ${plugin.id}.ping`, isServed);
  }

  private async send(message: string): Promise<string> {
    const sessionKey = nonce("plugins");
    await this.call("chat.send", { sessionKey, message, idempotencyKey: randomUUID() });
    return sessionKey;
  }

  /** A reload follows the reply that announces it, and only the log tells of a message it ends. */
  private droppedByReload(sessionKey: string): boolean {
    const lines = this.gateway.log().split("\n");
    return lines.some((line) => line.includes(sessionKey) && line.includes(RELOADED));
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

// `openclaw mcp serve`, as an MCP client sees it over stdio.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import type { Gateway } from "../lib/gateway.ts";
import { NO_BUNDLED_PLUGINS, nodeArgs, OpenClaw } from "../lib/openclaw.ts";
import { onExit, showOnFailure, waitFor } from "../lib/steps.ts";

const TIMEOUT_MS = 300_000;

type Frame = { method?: string; params?: unknown };

export class Bridge {
  private readonly client = new Client({ name: "ocdock", version: "1.0.0" });
  private readonly frames: Frame[] = [];

  /** The bridge has a home of its own, so all that it knows comes through the gateway. */
  static async start(gateway: Gateway): Promise<Bridge> {
    const bridge = new Bridge();
    const transport = new StdioClientTransport({
      command: process.execPath,
      args: nodeArgs(["mcp", "serve", ...gateway.flags, "--claude-channel-mode", "on"]),
      env: OpenClaw.fresh(NO_BUNDLED_PLUGINS).env as Record<string, string>,
      stderr: "pipe",
    });
    let log = "";
    transport.stderr?.on("data", (chunk) => {
      log += chunk;
    });
    showOnFailure("log of mcp serve", () => log);
    // Claude's notifications are no part of MCP, so they are read before the client sees them.
    transport.onmessage = (frame) => bridge.frames.push(frame as Frame);
    onExit(() => bridge.client.close());
    await bridge.client.connect(transport, { timeout: TIMEOUT_MS });
    return bridge;
  }

  experimentalCapabilities(): string[] {
    return Object.keys(this.client.getServerCapabilities()?.experimental ?? {});
  }

  async tool<T>(name: string, args: Record<string, unknown> = {}): Promise<T> {
    const call = { name, arguments: args };
    const result = await this.client.callTool(call, undefined, { timeout: TIMEOUT_MS });
    assert.ok(!result.isError, `${name} failed: ${JSON.stringify(result.content)}`);
    return result.structuredContent as T;
  }

  notify(method: string, params: Record<string, unknown>): Promise<void> {
    return this.client.notification({ method, params });
  }

  /** The parameters of the first such raw frame, past or future. */
  async notification<T>(method: string, matches: (params: T) => boolean): Promise<T> {
    const find = () =>
      this.frames.find((frame) => frame.method === method && matches(frame.params as T));
    return (await waitFor(`a frame ${method}`, find)).params as T;
  }
}

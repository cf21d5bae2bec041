// Adds a channel whose deliveries the probe can read.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { tempDir, writeFiles } from "../lib/files.ts";
import type { OpenClaw } from "../lib/openclaw.ts";
import { writePlugin } from "../lib/plugin.ts";

export const CHANNEL = "outbox";

export type Delivery = { to: string; text: string; accountId: string };

/** Gives a function that lists what the channel has delivered so far. */
export function addOutboxChannel(claw: OpenClaw): () => Delivery[] {
  const outbox = join(writeFiles(tempDir(CHANNEL), { "sent.jsonl": "" }), "sent.jsonl");
  const properties = { enabled: { type: "boolean" }, name: { type: "string" } };
  const schema = { type: "object", properties };
  writePlugin(join(claw.stateDir, "extensions", CHANNEL), {
    id: CHANNEL,
    fixture: "outbox-channel.cjs",
    pkg: { outbox },
    manifest: { channels: [CHANNEL], channelConfigs: { [CHANNEL]: { schema } } },
  });
  claw.configure({
    // With `enabled` alone, earlier gateways take the channel for unconfigured.
    channels: { [CHANNEL]: { enabled: true, name: CHANNEL } },
    plugins: { entries: { [CHANNEL]: { enabled: true } } },
  });
  return () =>
    readFileSync(outbox, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
}

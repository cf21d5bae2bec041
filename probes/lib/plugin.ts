// Turns a script of fixtures/ into a plugin's folder.
import { readFileSync } from "node:fs";
import { writeFiles } from "./files.ts";

export type PluginParts = { id: string; fixture: string; pkg?: object; manifest?: object };

export function writePlugin(dir: string, { id, fixture, pkg, manifest }: PluginParts): string {
  return writeFiles(dir, {
    "index.js": readFileSync(`${import.meta.dirname}/../fixtures/${fixture}`, "utf8"),
    "package.json": {
      name: id,
      version: "0.0.1",
      openclaw: { extensions: ["./index.js"] },
      ...pkg,
    },
    "openclaw.plugin.json": {
      id,
      configSchema: { type: "object", properties: {} },
      // Without this, later gateways list the plugin as loaded and never run it.
      activation: { onStartup: true },
      ...manifest,
    },
  });
}

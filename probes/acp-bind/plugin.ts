// OpenClaw's ACP plugin: bundled in checkouts and earlier releases, a package of its own later.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { isRelease } from "../lib/env.ts";
import type { Config } from "../lib/openclaw.ts";
import { skip } from "../lib/steps.ts";
import { APP, packageJson, version } from "../lib/version.ts";
import { CHANNEL } from "./conversation.ts";

const BUNDLED = `${APP}/dist/extensions/acpx`;
const INSTALLED = "/opt/acp-plugin/node_modules/@openclaw/acpx";

/** The config that turns ACP on for one agent, and whether that agent gets OpenClaw's tools. */
export function acpConfig(agent: string, command: string): { config: Config; hasTools: boolean } {
  const folder = findPlugin();
  const manifest = JSON.parse(readFileSync(`${folder}/openclaw.plugin.json`, "utf8"));
  const knows = (key: string) => key in manifest.configSchema.properties;
  const hasTools = knows("openClawToolsMcpBridge");
  const settings = {
    permissionMode: "approve-all",
    nonInteractivePermissions: "deny",
    openClawToolsMcpBridge: hasTools || undefined,
    // The plugin's health check starts `codex` unless it can be told otherwise.
    probeAgent: knows("probeAgent") ? agent : undefined,
    agents: { [knows("probeAgent") ? agent : "codex"]: { command }, [agent]: { command } },
  };
  const config = {
    acp: {
      enabled: true,
      backend: "acpx",
      defaultAgent: agent,
      allowedAgents: [agent],
      dispatch: { enabled: true },
    },
    plugins: {
      // Loading every provider's plugin would add minutes to the first turn.
      allow: ["acpx", CHANNEL],
      load: folder === INSTALLED ? { paths: [folder] } : undefined,
      entries: { acpx: { enabled: true, config: settings } },
    },
  };
  return { config, hasTools };
}

export function pluginDependencies(): Record<string, string> {
  const path = [BUNDLED, INSTALLED].map((folder) => `${folder}/package.json`).find(existsSync);
  return (path && JSON.parse(readFileSync(path, "utf8")).dependencies) || {};
}

function findPlugin(): string {
  const folder = [BUNDLED, INSTALLED].find((path) => existsSync(`${path}/openclaw.plugin.json`));
  if (folder) return folder;
  assert.ok(
    isRelease && packageJson().files.some((pattern) => pattern.startsWith("!dist/extensions/acpx")),
    `the ACP plugin is missing from ${BUNDLED}`,
  );
  skip(
    `OpenClaw ${version()} does not bundle the ACP plugin, and the npm registry has no ` +
      `@openclaw/acpx@${version()}; pass --rebuild to ask it again`,
  );
}

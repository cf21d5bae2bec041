import { existsSync, readFileSync } from "node:fs";

/** Where the `live` image has OpenClaw, for a release and for a checkout. */
export const APP = "/app";

export function packageJson(): { version: string; files: string[] } {
  return JSON.parse(readFileSync(`${APP}/package.json`, "utf8"));
}

export function version(): string {
  return packageJson().version;
}

/** The manifest of a bundled plugin, if this version has the plugin. */
export function bundledManifest(plugin: string): { cliBackends?: string[] } | undefined {
  const path = `${APP}/dist/extensions/${plugin}/openclaw.plugin.json`;
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : undefined;
}

/**
 * Only for a fault of early versions that no question reveals. Whatever else differs between
 * versions is asked of the one under test. Compares dates: 2026.6.9-beta.1 counts as 2026.6.9.
 */
export function atLeast(wanted: string): boolean {
  const date = version().replace(/-.*/, "");
  return date.localeCompare(wanted, "en", { numeric: true }) >= 0;
}

import { existsSync, readFileSync } from "node:fs";

/** Where the `live` image has OpenClaw, for a release and for a checkout. */
export const APP = "/app";

export function packageJson(root = APP): { version: string; files: string[] } {
  return JSON.parse(readFileSync(`${root}/package.json`, "utf8"));
}

export function version(root = APP): string {
  return packageJson(root).version;
}

/** Tells builds apart, as two can have one version. */
export function buildInfo(root: string): string {
  return readFileSync(`${root}/dist/build-info.json`, "utf8");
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

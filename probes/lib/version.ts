import { readFileSync } from "node:fs";

/** Where the `live` image has OpenClaw, for a release and for a checkout. */
export const APP = "/app";

export function version(): string {
  return JSON.parse(readFileSync(`${APP}/package.json`, "utf8")).version;
}

/** Compares dates only: 2026.6.9-beta.1 counts as 2026.6.9. */
export function atLeast(wanted: string): boolean {
  const date = version().replace(/-.*/, "");
  return date.localeCompare(wanted, "en", { numeric: true }) >= 0;
}

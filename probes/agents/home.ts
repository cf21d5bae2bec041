// The settings and credentials that an agent CLI keeps in the job's home.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import JSON5 from "json5";

/** A missing file reads as an empty object. */
export function readAtHome<T>(file: string): Partial<T> {
  const path = join(homedir(), file);
  return existsSync(path) ? JSON5.parse(readFileSync(path, "utf8")) : {};
}

export function writeAtHome(file: string, content: string): void {
  const path = join(homedir(), file);
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(path, content, { mode: 0o600 });
}

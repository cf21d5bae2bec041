import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

export function tempDir(name: string): string {
  return mkdtempSync(join(tmpdir(), `${name}-`));
}

/** Writes each file under `dir`, an object as JSON, and gives `dir` back. */
export function writeFiles(dir: string, files: Record<string, string | object>): string {
  for (const [name, content] of Object.entries(files)) {
    const path = join(dir, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content, null, 2));
  }
  return dir;
}

/** A value for PATH that finds these shell scripts first. */
export function pathWith(programs: Record<string, string>, bin = tempDir("bin")): string {
  mkdirSync(bin, { recursive: true });
  for (const [name, script] of Object.entries(programs)) {
    writeFileSync(join(bin, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  }
  return `${bin}:${process.env.PATH}`;
}

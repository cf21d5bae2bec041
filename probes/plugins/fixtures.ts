// The plugins, the bundle and the marketplace that the plugins lane installs.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { tempDir, writeFiles } from "../lib/files.ts";
import { writePlugin } from "../lib/plugin.ts";
import { echo } from "../lib/prompts.ts";
import { nonce } from "../lib/steps.ts";

export const MARKETPLACE = "fixtures";
export const MARKETPLACE_TITLE = "Fixture Marketplace";

export type Plugin = { id: string; dir: string; version: string; secret: string };
export type Bundle = { id: string; secret: string };

export function pingPlugin(id: string, dir = tempDir(id), version = "0.0.1"): Plugin {
  const secret = nonce();
  const manifest = { contracts: { tools: [`${id}-tool`] } };
  writePlugin(dir, { id, fixture: "ping-plugin.cjs", pkg: { version, secret }, manifest });
  return { id, dir, version, secret };
}

export function tarball({ id, dir }: Plugin): string {
  const file = join(tempDir("tarball"), `${id}.tgz`);
  execFileSync("tar", ["-czf", file, "-C", dir, "--transform", "s,^\\.,package,", "."]);
  return file;
}

/** Its command `/office_hours WORD` asks the model for `SECRET-WORD`. */
export function claudeBundle(extensions: string): Bundle {
  const bundle = { id: "claude-bundle", secret: nonce() };
  const prompt = echo(`${bundle.secret}-$ARGUMENTS`);
  writeFiles(join(extensions, bundle.id), {
    ".claude-plugin/plugin.json": { name: bundle.id },
    "commands/office-hours.md": `---\ndescription: Answers with a token\n---\n${prompt}\n`,
  });
  return bundle;
}

/** A marketplace that Claude knows by name, with a plugin for each way to spell a source. */
export function marketplace(home: string): { shorthand: Plugin; explicit: Plugin } {
  const root = join(home, ".claude/plugins/marketplaces", MARKETPLACE);
  const offer = (id: string) => pingPlugin(id, join(root, "plugins", id));
  const shorthand = offer("market-shorthand");
  const explicit = offer("market-explicit");
  writeFiles(root, {
    ".claude-plugin/marketplace.json": {
      name: MARKETPLACE_TITLE,
      plugins: [
        { name: shorthand.id, source: `./plugins/${shorthand.id}` },
        { name: explicit.id, source: { type: "path", path: `./plugins/${explicit.id}` } },
      ],
    },
  });
  writeFiles(home, {
    ".claude/plugins/known_marketplaces.json": { [MARKETPLACE]: { installLocation: root } },
  });
  return { shorthand, explicit };
}

// What OpenClaw says of itself, such as a command's help. One build always says the same, so a
// release's answers are kept beside its compiled code.
import { hash } from "node:crypto";
import { existsSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { isRelease } from "./env.ts";
import { writeFiles } from "./files.ts";
import { NO_BUNDLED_PLUGINS, OpenClaw } from "./openclaw.ts";
import { nonce } from "./steps.ts";
import { APP } from "./version.ts";

export async function selfDescription(args: string[]): Promise<string> {
  const ask = async () => (await OpenClaw.fresh(NO_BUNDLED_PLUGINS).run(args)).stdout;
  const cache = process.env.NODE_COMPILE_CACHE;
  if (!isRelease || !cache) return ask();

  // Two unpublished packages can have one version.
  const build = readFileSync(`${APP}/dist/build-info.json`, "utf8");
  const path = join(cache, hash("sha256", JSON.stringify([build, args])));
  if (!existsSync(path)) {
    // Other jobs may be reading it.
    const draft = nonce("draft");
    renameSync(join(writeFiles(cache, { [draft]: await ask() }), draft), path);
  }
  return readFileSync(path, "utf8");
}

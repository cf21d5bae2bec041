// What OpenClaw says of itself, such as a command's help. One build always says the same, so a
// release's answers are kept beside its compiled code.
import { hash } from "node:crypto";
import { existsSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { isRelease } from "./env.ts";
import { writeFiles } from "./files.ts";
import { NO_BUNDLED_PLUGINS, OpenClaw } from "./openclaw.ts";
import { nonce } from "./steps.ts";
import { buildInfo } from "./version.ts";

export async function selfDescription(claw: OpenClaw, args: string[]): Promise<string> {
  const ask = async () => {
    const blank = OpenClaw.fresh(NO_BUNDLED_PLUGINS);
    blank.cli = claw.cli;
    return (await blank.run(args)).stdout;
  };
  const cache = process.env.NODE_COMPILE_CACHE;
  if (!isRelease || !cache) return ask();

  const path = join(cache, hash("sha256", JSON.stringify([buildInfo(claw.root), args])));
  if (!existsSync(path)) {
    // Other jobs may be reading it.
    const draft = nonce("draft");
    renameSync(join(writeFiles(cache, { [draft]: await ask() }), draft), path);
  }
  return readFileSync(path, "utf8");
}

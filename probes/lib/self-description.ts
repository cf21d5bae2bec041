// What OpenClaw says of itself, such as a command's help. One build always says the same, so a
// release's answers are kept beside its compiled code.
import { hash } from "node:crypto";
import { existsSync, readFileSync, realpathSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { isRelease } from "./env.ts";
import { writeFiles } from "./files.ts";
import { CLI, NO_BUNDLED_PLUGINS, OpenClaw } from "./openclaw.ts";
import { nonce } from "./steps.ts";

export async function selfDescription(args: string[], cli = CLI): Promise<string> {
  const ask = async () => {
    const claw = OpenClaw.fresh(NO_BUNDLED_PLUGINS);
    claw.cli = cli;
    return (await claw.run(args)).stdout;
  };
  const cache = process.env.NODE_COMPILE_CACHE;
  if (!isRelease || !cache) return ask();

  // Two unpublished packages can have one version.
  const build = readFileSync(join(dirname(realpathSync(cli)), "dist/build-info.json"), "utf8");
  const path = join(cache, hash("sha256", JSON.stringify([build, args])));
  if (!existsSync(path)) {
    // Other jobs may be reading it.
    const draft = nonce("draft");
    renameSync(join(writeFiles(cache, { [draft]: await ask() }), draft), path);
  }
  return readFileSync(path, "utf8");
}

// `reset` and `uninstall` remove what they name, and nothing else.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "./lib/files.ts";
import { OpenClaw } from "./lib/openclaw.ts";
import { note, probe, step } from "./lib/steps.ts";
import { version } from "./lib/version.ts";

const UNASKED = ["--yes", "--non-interactive"];

await probe("cleanup", async () => {
  note(`OpenClaw ${version()}`);
  const claw = OpenClaw.fresh();
  const seed = () =>
    writeFiles(claw.home, {
      "mine.txt": "not OpenClaw's",
      ".openclaw/openclaw.json": {},
      ".openclaw/credentials/marker.txt": "a credential",
      ".openclaw/agents/main/sessions/marker.txt": "a session",
      ".openclaw/other.txt": "outside the scope of the reset",
    });
  const existing = (...paths: string[]) =>
    paths.filter((path) => existsSync(join(claw.home, path)));

  await step("reset removes the config, credentials and sessions alone", async () => {
    seed();
    await claw.run(["reset", "--scope", "config+creds+sessions", ...UNASKED]);
    const names = ["openclaw.json", "credentials", "agents/main/sessions", "other.txt"];
    const left = existing(...names.map((name) => `.openclaw/${name}`));
    assert.deepEqual(left, [".openclaw/other.txt"]);
  });
  await step("uninstall removes the state folder alone", async () => {
    seed();
    await claw.run(["uninstall", "--state", ...UNASKED]);
    assert.deepEqual(existing(".openclaw", "mine.txt"), ["mine.txt"]);
  });
});

// A staged login, its refresh token withheld, is one that its CLI and OpenClaw accept.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { requiredEnv } from "./lib/env.ts";
import { OpenClaw } from "./lib/openclaw.ts";
import { adoptProfiles, loadProfiles, type Profile } from "./lib/profiles.ts";
import { note, onExit, probe, showOnFailure, skip, skipStep, step, waitFor } from "./lib/steps.ts";
import { APP } from "./lib/version.ts";
import { startRecorder } from "./logins/recorder.ts";
import { TOOLS, type Tool } from "./logins/tools.ts";

type Reader = () => Profile | null;

await probe("logins", async () => {
  const name = requiredEnv("MATRIX_LOGIN");
  if (name === "openclaw") return checkProfiles();
  const { url, credentials } = await startRecorder();
  const tool = TOOLS[name]?.(url);
  assert.ok(tool, `this probe knows no login named ${name}`);
  await step(`${name} presents the staged login`, () => checkSent(name, tool, credentials));

  if (!tool.subscription) return;
  const { token, reader } = tool.subscription;
  const reads = `OpenClaw reads ${name}'s subscription`;
  if (!token) return skipStep(reads, "the job has none");
  const read = await findReader(reader);
  if (!read) return skipStep(reads, "this version has no reader for it");
  await step(reads, () => {
    const profile = read();
    assert.ok(tokenOf(profile) === token, "it rejects the file");
    note(`OpenClaw takes it for the provider ${profile?.provider}`);
  });
});

async function checkSent(name: string, tool: Tool, credentials: Set<string>): Promise<void> {
  const cli = spawn(`/opt/agent-clis/bin/${name}`, tool.args, {
    cwd: tmpdir(),
    env: { ...process.env, ...tool.env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  onExit(() => cli.kill());
  let output = "";
  for (const stream of [cli.stdout, cli.stderr]) stream.on("data", (chunk) => (output += chunk));
  showOnFailure(name, () => output);
  const sent = () => Object.entries(tool.accepted).find(([, one]) => one && credentials.has(one));
  await waitFor("its first request", () => sent() || cli.exitCode !== null);
  assert.ok(sent(), "it exited without sending the credential");
  note(`${name} sent the ${sent()?.[0]}`);
}

async function checkProfiles(): Promise<void> {
  const claw = OpenClaw.withLogins();
  const staged = adoptProfiles(claw);
  if (staged.length === 0) skip("the job has no profile store that this version reads");
  const loaded = loadProfiles(claw, staged);
  for (const [index, { profiles }] of staged.entries()) {
    for (const [id, profile] of Object.entries(profiles)) {
      await step(`OpenClaw reads the profile ${id}`, () => {
        const found = loaded[index]?.profiles[id];
        assert.ok(found && tokenOf(found) === tokenOf(profile), "it rejects the profile");
      });
    }
  }
}

function tokenOf(profile: Profile | null): unknown {
  return profile?.access ?? profile?.token ?? profile?.key;
}

/** The build renames its exports, but the functions keep their names. */
async function findReader(name: RegExp): Promise<Reader | undefined> {
  const files = readdirSync(`${APP}/dist`).filter((file) =>
    /^(cli-credentials|provider-auth|store)-.*js$/.test(file),
  );
  for (const file of files) {
    const exported = Object.values(await import(`${APP}/dist/${file}`));
    const found = exported.find((value) => typeof value === "function" && name.test(value.name));
    if (found) return found as Reader;
  }
  return undefined;
}

// A new user's first hour: from an empty home to an agent's answer, by the package alone.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { assertHas } from "./lib/agent.ts";
import { startGateway } from "./lib/gateway.ts";
import { echo } from "./lib/prompts.ts";
import { mockUrl, whoWasTold } from "./lib/provider.ts";
import { nonce, note, probe, step } from "./lib/steps.ts";
import { version } from "./lib/version.ts";
import { assertDoctorPasses } from "./package/doctor.ts";
import { gatewayToken, installPackage, onboard, user } from "./package/user.ts";

await probe("install", async () => {
  note(`OpenClaw ${version()}`);
  const claw = user();
  const key = nonce("key");

  await step("npm installs the package, and `openclaw` is on the PATH", () => {
    assert.ok(!existsSync(claw.stateDir), `the image already has ${claw.stateDir}`);
    installPackage(claw);
    const { env } = claw;
    assertHas(execFileSync("openclaw", ["--version"], { env, encoding: "utf8" }), version());
  });
  await step("onboard", () =>
    onboard(claw, [
      "--auth-choice=custom-api-key",
      `--custom-base-url=${mockUrl()}/v1`,
      "--custom-model-id=m1",
      `--custom-api-key=${key}`,
    ]),
  );
  await step("doctor passes", () => assertDoctorPasses(claw));
  await startGateway(claw, { token: gatewayToken(claw) });
  await step("`openclaw agent` gets an answer, with the key from onboarding", async () => {
    const token = nonce();
    const { stdout } = await claw.run(["agent", "--agent", "main", "--message", echo(token)]);
    assertHas(stdout, token);
    assert.equal((await whoWasTold(token)).credential, key);
  });
});

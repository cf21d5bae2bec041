// The checkout's OpenShell test. It passes without testing anything if it finds no engine or no CLI that
// can start a gateway, so those are checked first.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { checkoutSays, prepareCheckout, runInCheckout } from "./lib/checkout.ts";
import { withDocker } from "./lib/docker.ts";
import { note, probe, skip, step } from "./lib/steps.ts";

const SCRIPT = "test:e2e:openshell";
const OPENSHELL = "/opt/openshell/openshell";

await probe("openshell", async () => {
  if (!checkoutSays("package.json", new RegExp(`"${SCRIPT}"`))) {
    skip(`the checkout has no ${SCRIPT}`);
  }
  const env = { ...withDocker(prepareCheckout()), OPENCLAW_E2E_OPENSHELL_COMMAND: OPENSHELL };
  const output = (program: string, ...args: string[]) =>
    execFileSync(program, args, { env, encoding: "utf8" }).trim();

  await step("the engine answers", () => output("docker", "version"));
  await step("the CLI runs", () => {
    output(OPENSHELL, "--help");
    note(output(OPENSHELL, "--version"));
  });
  const help = spawnSync(OPENSHELL, ["gateway", "start", "--help"], { env, encoding: "utf8" });
  if (help.status !== 0 || !(help.stdout + help.stderr).includes("--name")) {
    skip("this OpenShell CLI has no `gateway start --name`, and the job has no other gateway");
  }
  await step(SCRIPT, async () => {
    const { cause } = await runInCheckout(["pnpm", SCRIPT, ...process.argv.slice(2)], env);
    assert.ok(!cause, cause);
  });
});

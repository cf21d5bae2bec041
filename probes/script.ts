// Usage: script.ts NAME[,NAME…] [ARG…]
// Runs the checkout's `test:docker:NAME` scripts as they are, each as a step.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { cases } from "./lib/cases.ts";
import { CHECKOUT, prepareCheckout, runInCheckout } from "./lib/checkout.ts";
import { withDocker } from "./lib/docker.ts";
import { isMock } from "./lib/env.ts";
import { note, probe, skip, step } from "./lib/steps.ts";
import { canPack, PACKING_SCRIPT, pack } from "./package/pack.ts";

const PREFIX = "test:docker:";

await probe("script", async () => {
  const [list = "", ...args] = process.argv.slice(2);
  const scripts = list.split(",").map((name) => PREFIX + name.replace(PREFIX, ""));
  assertKnown(scripts);
  const env = withDocker(prepareCheckout({ dist: false }));
  const image = env.OPENCLAW_DOCKER_E2E_IMAGE;
  if (image) {
    env.OPENCLAW_SKIP_DOCKER_BUILD = "1";
    note(`the scripts build no image, and run in ${image}`);
  } else if (isMock) {
    skip("under --mock a script cannot build its image; name one in OPENCLAW_DOCKER_E2E_IMAGE");
  }
  // Each script would otherwise build and pack the checkout anew.
  if (canPack()) env.OPENCLAW_CURRENT_PACKAGE_TGZ = await step(PACKING_SCRIPT, () => pack(env));
  const run = (script: string) => async () => {
    const { cause } = await runInCheckout(["pnpm", script, ...args], env);
    assert.ok(!cause, cause);
  };
  await cases(Object.fromEntries(scripts.map((script) => [script, run(script)])));
});

function assertKnown(wanted: string[]): void {
  const { scripts = {} } = JSON.parse(readFileSync(`${CHECKOUT}/package.json`, "utf8"));
  const unknown = wanted.find((script) => !(script in scripts));
  if (!unknown) return;
  const names = Object.keys(scripts).filter((script) => script.startsWith(PREFIX));
  console.log(names.map((script) => script.slice(PREFIX.length)).join(" "));
  const fault = unknown === PREFIX ? "no script is named" : `package.json has no ${unknown}`;
  throw new Error(`${fault}; run \`ocdock script -- NAME\` with one of the names in the log`);
}

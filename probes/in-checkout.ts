// Usage: in-checkout.ts [--no-dist] SCRIPT[,SCRIPT…] [ARG…]
// Runs scripts of the staged checkout's package.json in turn, with the image's dependencies, its
// `dist` and pnpm. The first to fail ends the job. `A|B` is A if the checkout has it, and else B.
import { CHECKOUT, firstScript, prepareCheckout, runInCheckout } from "./lib/checkout.ts";
import { oneLine } from "./lib/steps.ts";

const words = process.argv.slice(2);
const dist = words[0] !== "--no-dist";
const [scripts = "", ...args] = words.slice(dist ? 0 : 1);
const env = prepareCheckout({ dist });
// OpenClaw looks for its plugins beside Vitest, and would test those that the image has built.
const ofSource = { ...env, OPENCLAW_BUNDLED_PLUGINS_DIR: `${CHECKOUT}/extensions` };
for (const choices of scripts.split(",")) {
  const script = firstScript(...choices.split("|"));
  const testsSource = !dist && script.startsWith("test");
  const command = ["pnpm", script, ...args];
  const { code, cause } = await runInCheckout(command, testsSource ? ofSource : env);
  if (!cause) continue;
  console.log(`probe failed: pnpm ${script}: ${oneLine(cause)}`);
  process.exitCode = code;
  break;
}

// Usage: in-checkout.ts [--no-dist] SCRIPT[,SCRIPT…] [ARG…]
// Runs scripts of the staged checkout's package.json in turn, with the image's dependencies, its
// `dist` and pnpm. The first to fail ends the job. `A|B` is A if the checkout has it, and else B.
import { firstScript, prepareCheckout, runInCheckout } from "./lib/checkout.ts";
import { oneLine } from "./lib/steps.ts";

const words = process.argv.slice(2);
const dist = words[0] !== "--no-dist";
const [scripts = "", ...args] = words.slice(dist ? 0 : 1);
const env = prepareCheckout({ dist });
for (const choices of scripts.split(",")) {
  const script = firstScript(...choices.split("|"));
  const { code, cause } = await runInCheckout(["pnpm", script, ...args], env);
  if (!cause) continue;
  console.log(`probe failed: pnpm ${script}: ${oneLine(cause)}`);
  process.exitCode = code;
  break;
}

// Usage: in-checkout.ts [--no-dist] COMMAND [ARG…]
// Runs a command in the staged checkout, with the image's dependencies, its `dist` and pnpm.
import { prepareCheckout, runInCheckout } from "./lib/checkout.ts";

const args = process.argv.slice(2);
const dist = args[0] !== "--no-dist";
process.exitCode = await runInCheckout(args.slice(dist ? 0 : 1), prepareCheckout({ dist }));

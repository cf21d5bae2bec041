// The job behind `--packed`.
import { prepareCheckout } from "./lib/checkout.ts";
import { probe, skip, step } from "./lib/steps.ts";
import { canPack, PACKING_SCRIPT, pack } from "./package/pack.ts";

await probe("package", async () => {
  if (!canPack()) skip(`the checkout has no ${PACKING_SCRIPT}`);
  await step(PACKING_SCRIPT, () => pack(prepareCheckout({ dist: false })));
});

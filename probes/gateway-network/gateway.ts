// The lane's service: a gateway that listens on the job's network.
import { startGateway, untilExit } from "../lib/gateway.ts";
import { NO_BUNDLED_PLUGINS, OpenClaw } from "../lib/openclaw.ts";
import { service } from "../lib/steps.ts";

await service(async () => {
  const claw = OpenClaw.fresh(NO_BUNDLED_PLUGINS);
  const gateway = await startGateway(claw, { bind: "lan", verbose: true });
  console.log("the gateway is ready");
  await untilExit(gateway);
});

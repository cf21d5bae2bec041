// The lane's service: a gateway that listens on the job's network.
import { NO_UPKEEP, startGateway, untilExit } from "../lib/gateway.ts";
import { OpenClaw } from "../lib/openclaw.ts";
import { service } from "../lib/steps.ts";

await service(async () => {
  const claw = OpenClaw.fresh().configure(NO_UPKEEP);
  const gateway = await startGateway(claw, { bind: "lan", verbose: true });
  console.log("the gateway is ready");
  await untilExit(gateway);
});

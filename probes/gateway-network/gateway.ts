// The lane's service: a gateway that listens on the job's network.
import { startGateway } from "../lib/gateway.ts";
import { OpenClaw } from "../lib/openclaw.ts";

const gateway = await startGateway(OpenClaw.fresh(), { bind: "lan", verbose: true });
console.log("the gateway is ready");
await gateway.exited;
throw new Error("the gateway exited");

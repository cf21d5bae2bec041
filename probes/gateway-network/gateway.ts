// The lane's service: a gateway that listens on the job's network.
import { requiredEnv } from "../lib/env.ts";
import { gatewayConfig, TRIMMED } from "../lib/gateway.ts";
import { OpenClaw } from "../lib/openclaw.ts";

const config = gatewayConfig(requiredEnv("OPENCLAW_GATEWAY_TOKEN"), 18789, "lan");
const gateway = OpenClaw.fresh().configure(config).spawn(["gateway"], TRIMMED);
gateway.stdout.pipe(process.stdout);
gateway.stderr.pipe(process.stderr);
gateway.on("exit", (code) => {
  process.exitCode = code ?? 1;
});

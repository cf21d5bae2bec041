import assert from "node:assert/strict";
import { requiredEnv } from "../lib/env.ts";
import { Rpc, RpcError } from "../lib/rpc.ts";
import { nonce, note, probe, step } from "../lib/steps.ts";
import { version } from "../lib/version.ts";

function connect(token: string): Promise<Rpc> {
  const client = { id: "test", mode: "test" };
  return Rpc.connect(requiredEnv("GATEWAY_URL"), { token, client, scopes: [] });
}

await probe("gateway-network", async () => {
  const token = requiredEnv("OPENCLAW_GATEWAY_TOKEN");
  const rpc = await step("the right token connects", () => connect(token));
  note(`OpenClaw ${version()}, protocol ${rpc.hello?.protocol}`);

  await step("the gateway reports its health", async () => {
    const health = await rpc.request<{ ok?: boolean }>("health");
    assert.equal(health.ok, true, `the answer was ${JSON.stringify(health)}`);
  });

  await step("a wrong token is refused", async () => {
    const outcome = await connect(nonce("wrong")).catch((error: unknown) => error);
    assert.ok(!(outcome instanceof Rpc), "the gateway accepted it");
    // A dropped connection, or a refusal on other grounds, says nothing about tokens.
    if (!(outcome instanceof RpcError && outcome.detail === "AUTH_TOKEN_MISMATCH")) throw outcome;
  });
});

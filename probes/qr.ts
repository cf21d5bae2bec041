// `openclaw qr` loads its QR dependency and draws a code that a phone could scan.
import assert from "node:assert/strict";
import { stripVTControlCharacters } from "node:util";
import { NO_PRELOADS, OpenClaw } from "./lib/openclaw.ts";
import { nonce, note, probe, showOnFailure, step } from "./lib/steps.ts";
import { version } from "./lib/version.ts";
import { scan } from "./qr/scan.ts";

await probe("qr", async () => {
  note(`OpenClaw ${version()}`);
  const url = `wss://${nonce("gateway")}.example`;
  const { stdout } = await step("openclaw qr runs", () =>
    OpenClaw.fresh(NO_PRELOADS).run(["qr", "--url", url, "--token", nonce("token")]),
  );
  showOnFailure("output", () => stdout);
  const scanned = await step("the drawing scans", () => scan(stdout));
  await step("it holds the printed setup code, which names the gateway", () => {
    assert.equal(scanned, stripVTControlCharacters(stdout).match(/Setup code: (\S+)/)?.[1]);
    assert.equal(JSON.parse(Buffer.from(scanned, "base64url").toString()).url, url);
  });
});

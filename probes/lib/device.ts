// A device identity. Without one, which scopes a client keeps differs from release to release;
// with one, every gateway pairs a client on loopback by itself.
import { createHash, generateKeyPairSync, sign } from "node:crypto";

const keys = generateKeyPairSync("ed25519");
const publicKey = keys.publicKey.export({ format: "jwk" }).x ?? "";
const id = createHash("sha256").update(publicKey, "base64url").digest("hex");

export type Claim = {
  client: { id: string; mode: string; platform: string };
  role: string;
  scopes: string[];
  token: string;
};

/** The `device` of a `connect` request, answering the gateway's challenge. */
export function signedDevice({ client, role, scopes, token }: Claim, nonce: string) {
  const signedAt = Date.now();
  const fields = [id, client.id, client.mode, role, scopes.join(","), signedAt, token, nonce];
  const deviceFamily = "";
  const payload = ["v3", ...fields, client.platform, deviceFamily].join("|");
  const signature = sign(null, Buffer.from(payload), keys.privateKey).toString("base64url");
  return { id, publicKey, signature, signedAt, nonce };
}

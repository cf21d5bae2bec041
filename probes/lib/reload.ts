// Edits to the config of a running gateway. Only its log tells when it has dealt with one.
import type { Gateway } from "./gateway.ts";
import { waitFor } from "./steps.ts";

export const APPLIED = /config (change|hot reload) applied/;
export const REFUSED = /config reload .*invalid/;

/** Makes the edit, and waits for this reaction to it. */
export async function reload(gateway: Gateway, reaction: RegExp, edit: () => void): Promise<void> {
  const start = gateway.log().length;
  edit();
  await waitFor(`the gateway to log ${reaction}`, () => reaction.test(gateway.log().slice(start)));
}

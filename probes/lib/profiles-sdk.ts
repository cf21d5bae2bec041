// Usage: profiles-sdk.ts save|load < STORES
// Saves or loads auth profiles with the plugin SDK of the version under test.
import { json } from "node:stream/consumers";
import type { Store } from "./profiles.ts";
import { APP } from "./version.ts";

const sdk = await import(`${APP}/dist/plugin-sdk/provider-auth.js`);
const stores = (await json(process.stdin)) as Store[];
for (const store of stores) {
  const { agentDir } = store;
  if (process.argv[2] === "load") store.profiles = sdk.ensureAuthProfileStore(agentDir).profiles;
  else {
    for (const [profileId, credential] of Object.entries(store.profiles)) {
      await sdk.upsertAuthProfile({ profileId, credential, agentDir });
    }
  }
}
process.stdout.write(`\n${JSON.stringify(stores)}\n`, () => process.exit(0));

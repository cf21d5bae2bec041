// Which config keys the version under test knows. It refuses to start with any other.
import type { OpenClaw } from "./openclaw.ts";
import { selfDescription } from "./self-description.ts";

type Schema = { properties?: Record<string, Schema>; additionalProperties?: Schema };

/** Gives a test for dotted paths outside the plugins, where `*` stands for a name of one's own. */
export async function knownKeys(claw: OpenClaw): Promise<(path: string) => boolean> {
  const root: Schema = JSON.parse(await selfDescription(claw, ["config", "schema"]));
  const child = (schema: Schema | undefined, key: string) =>
    key === "*" ? schema?.additionalProperties : schema?.properties?.[key];
  return (path) => path.split(".").reduce(child, root) !== undefined;
}

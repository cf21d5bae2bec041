// At OpenAI's own address, later versions hand an agent's turns to the Codex plugin. That is a package
// of its own, with other tools, and the mock's address never selects it.
import type { Config } from "./openclaw.ts";

/** For a provider's or a model's config at `path`: keeps its turns in OpenClaw's own runtime. */
export function ownRuntime(knows: (path: string) => boolean, path: string): Config {
  return knows(`${path}.agentRuntime`) ? { agentRuntime: { id: "openclaw" } } : {};
}

// What the OPENCLAW_LIVE_CLI_BACKEND_* variables mean for this cell of the matrix.
import assert from "node:assert/strict";
import { AGENT_CLIS, type AgentCli, noteVersion, prepareCli } from "../agents/clis.ts";
import { isMock } from "../lib/env.ts";
import type { Config } from "../lib/openclaw.ts";
import { note, skip } from "../lib/steps.ts";
import { bundledManifest, version } from "../lib/version.ts";

export const PREFIX = "OPENCLAW_LIVE_CLI_BACKEND_";

/** These say how to start one CLI, and would break another. */
const LAUNCH_SETTINGS = ["COMMAND", "ARGS", "CLEAR_ENV", "PRESERVE_ENV", "IMAGE_ARG", "IMAGE_MODE"];

/** Leaves in `process.env` only the settings meant for this cell, with its defaults filled in. */
export function prepareCell(): { cli: AgentCli; model: string } {
  const named = namedBackend();
  const cli = prepareCli("MATRIX_CLI");
  noteVersion(cli.package);
  // Only this backend is known to be gone. The loss of another is a failure.
  if (cli.name === "codex" && !bundledManifest(cli.plugin)?.cliBackends?.includes(cli.backend)) {
    skip(
      `OpenClaw ${version()} has no ${cli.backend} backend: its ${cli.plugin} plugin lists none`,
    );
  }
  if (named && named.backend !== cli.backend) {
    for (const name of LAUNCH_SETTINGS) delete process.env[PREFIX + name];
  }
  const model = `${cli.backend}/${(named?.backend === cli.backend && named.model) || cli.model}`;
  process.env[`${PREFIX}MODEL`] = model;
  note(`model ${model}`);

  if (cli.name === "claude") {
    // OpenClaw takes all of these out of Claude's environment unless they are listed.
    const logins = ["ANTHROPIC_API_KEY", "ANTHROPIC_API_KEY_OLD", "CLAUDE_CODE_OAUTH_TOKEN"];
    const kept = [
      ...(listSetting("PRESERVE_ENV") ?? logins),
      ...(isMock ? ["ANTHROPIC_BASE_URL"] : []),
    ];
    process.env[`${PREFIX}PRESERVE_ENV`] = JSON.stringify(kept);
  }
  return { cli, model };
}

/**
 * OpenClaw drops an image unless its catalog says that the model reads images, and it lists no
 * model of the Codex backend. An entry needs an address and a key; the backend uses neither.
 */
export function codexCatalog(model: string): Config {
  const id = model.slice(model.indexOf("/") + 1);
  const models = [{ id, name: id, input: ["text", "image"] }];
  const unused = { baseUrl: "http://unused.invalid", api: "openai-responses", apiKey: "unused" };
  return { providers: { "codex-cli": { ...unused, models } } };
}

export function setting(name: string): string | undefined {
  return process.env[PREFIX + name]?.trim() || undefined;
}

export function listSetting(name: string): string[] | undefined {
  const value = setting(name);
  if (!value) return undefined;
  const advice = `${PREFIX}${name} is ${value}; set it to a JSON array of strings`;
  try {
    const list: unknown = JSON.parse(value);
    if (Array.isArray(list) && list.every((item) => typeof item === "string")) return list;
  } catch (cause) {
    throw new Error(advice, { cause });
  }
  throw new Error(advice);
}

/** The CLI that the variables speak of, if they name one. */
function namedBackend(): { backend: string; model?: string } | undefined {
  const model = setting("MODEL");
  const fallback = process.env.OPENCLAW_DOCKER_CLI_BACKEND_PROVIDER?.trim();
  if (!model && !fallback) return undefined;
  const [, prefix, rest] = model?.match(/^([^/]+)\/(.*)$/) ?? [];
  const backend = prefix ?? (fallback || "claude-cli");
  const backends = AGENT_CLIS.map((cli) => cli.backend);
  const variable = prefix ? `${PREFIX}MODEL` : "OPENCLAW_DOCKER_CLI_BACKEND_PROVIDER";
  assert.ok(
    backends.includes(backend),
    `${variable} names the provider ${backend}; use one of ${backends.join(", ")}`,
  );
  return { backend, model: rest ?? model };
}

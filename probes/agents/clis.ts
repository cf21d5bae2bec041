// The agent CLIs of images/agent-clis: making one ready to run, and proof that it took a turn.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { isMock, requiredEnv } from "../lib/env.ts";
import { mockUrl } from "../lib/provider.ts";
import { note, waitFor } from "../lib/steps.ts";
import { selectGeminiLogin } from "./gemini.ts";
import { writeAtHome } from "./home.ts";

const PREFIX = "/opt/agent-clis";

export type AcpAgent = {
  name: string;
  /** Its ACP server, and the packages that make it up, below `prefix` if that is not the usual one. */
  acp: { command: string; packages: string[]; prefix?: string };
  /** The paths of its own records of conversations. OpenClaw may give it another home. */
  transcripts: RegExp;
  prepare(): void;
};

/** An agent that is also one of OpenClaw's CLI backends. */
export type AgentCli = AcpAgent & {
  package: string;
  /** OpenClaw's name for it as a CLI backend, and the model that the lanes default to. */
  backend: string;
  model: string;
  /** The plugin of OpenClaw that holds this backend. */
  plugin: string;
};

export const AGENT_CLIS: AgentCli[] = [
  {
    name: "claude",
    package: "@anthropic-ai/claude-code",
    backend: "claude-cli",
    model: "claude-sonnet-4-6",
    plugin: "anthropic",
    acp: {
      command: "claude-agent-acp",
      packages: ["@anthropic-ai/claude-code", "@agentclientprotocol/claude-agent-acp"],
    },
    transcripts: /\/\.claude\/projects\//,
    prepare() {
      process.env.CLAUDE_CODE_EXECUTABLE = `${PREFIX}/bin/claude`;
      process.env.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1";
      if (!isMock) return;
      process.env.ANTHROPIC_BASE_URL = mockUrl();
      // Claude Code hides MCP tools until the model searches for them, which the mock does not.
      process.env.ENABLE_TOOL_SEARCH = "false";
    },
  },
  {
    name: "codex",
    package: "@openai/codex",
    backend: "codex-cli",
    model: "gpt-5.4",
    plugin: "openai",
    acp: { command: "codex-acp", packages: ["@zed-industries/codex-acp"] },
    transcripts: /codex[^/]*\/sessions\//,
    prepare() {
      const key = process.env.CODEX_API_KEY || process.env.OPENAI_API_KEY;
      if (key && !existsSync(join(homedir(), ".codex/auth.json"))) {
        writeAtHome(".codex/auth.json", JSON.stringify({ OPENAI_API_KEY: key }));
      }
      if (!isMock) return;
      const config = [
        `model = "${this.model}"`,
        'model_provider = "mock"',
        // OpenClaw copies a provider for its ACP sessions only from a table with a header.
        "[model_providers.mock]",
        'name = "mock"',
        `base_url = "${mockUrl()}/v1"`,
        "requires_openai_auth = true",
      ];
      writeAtHome(".codex/config.toml", `${config.join("\n")}\n`);
    },
  },
  {
    name: "gemini",
    package: "@google/gemini-cli",
    backend: "google-gemini-cli",
    model: "gemini-3-flash-preview",
    plugin: "google",
    acp: {
      command: `${PREFIX}/acp/bin/gemini --acp`,
      packages: ["@google/gemini-cli"],
      prefix: `${PREFIX}/acp`,
    },
    transcripts: /\/\.gemini\/tmp\//,
    prepare() {
      // Nobody is there to answer its question about OpenClaw's workspace.
      process.env.GEMINI_CLI_TRUST_WORKSPACE = "true";
      // OpenClaw's ACP client otherwise allows it 15 seconds, which a busy machine can miss.
      process.env.ACPX_GEMINI_ACP_STARTUP_TIMEOUT_MS = "180000";
      selectGeminiLogin();
      if (!isMock) return;
      process.env.GOOGLE_GEMINI_BASE_URL = mockUrl();
      // It would start a second time for each turn, only to have a larger heap.
      process.env.GEMINI_CLI_NO_RELAUNCH = "true";
      const settings = {
        security: { auth: { selectedType: "gemini-api-key" } },
        privacy: { usageStatisticsEnabled: false },
        model: { name: this.model },
      };
      writeAtHome(".gemini/settings.json", JSON.stringify(settings));
    },
  },
];

/** The CLI that a matrix variable names, put on the `PATH` and pointed at its provider. */
export function prepareCli<T extends AcpAgent = never>(
  variable: string,
  others: T[] = [],
): AgentCli | T {
  const name = requiredEnv(variable);
  const cli = [...AGENT_CLIS, ...others].find((candidate) => candidate.name === name);
  assert.ok(cli, `${variable} is "${name}", which is no agent CLI of this pack`);
  process.env.PATH = `${PREFIX}/bin:${process.env.PATH}`;
  cli.prepare();
  return cli;
}

export function noteVersion(npmPackage: string, prefix = PREFIX): void {
  const manifest = readFileSync(`${prefix}/lib/node_modules/${npmPackage}/package.json`, "utf8");
  note(`${npmPackage} ${JSON.parse(manifest).version}`);
}

/** Whether one transcript holds all the texts. Only the CLI writes those, never another model. */
export function tookPart(cli: AcpAgent, ...texts: string[]): boolean {
  // Compiled code would be most of what there is to read.
  const where = ["--exclude-dir=node-compile-cache", homedir(), tmpdir()];
  const filesWith = (text: string) =>
    spawnSync("grep", ["-rlsF", "-e", text, ...where], { encoding: "utf8" })
      .stdout.split("\n")
      .filter((path) => cli.transcripts.test(path));
  const [first = [], ...others] = texts.map(filesWith);
  return first.some((path) => others.every((paths) => paths.includes(path)));
}

/** A CLI may write its transcript a moment after it has answered. */
export async function assertTookPart(cli: AcpAgent, ...texts: string[]): Promise<void> {
  const what = `${texts.join(" and ")} in one of ${cli.name}'s own transcripts`;
  await waitFor(what, () => tookPart(cli, ...texts), 20_000);
}

// A staged login, its refresh token withheld, is one that its CLI and OpenClaw accept.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { requiredEnv } from "./lib/env.ts";
import { onExit, probe, showOnFailure, skipStep, step, waitFor } from "./lib/steps.ts";
import { APP } from "./lib/version.ts";

type Tool = {
  file: string;
  /** Where the file has a subscription's access token. */
  token: RegExp;
  /** A variable that takes the file's place. */
  variable: string;
  /** OpenClaw's function for reading the file. */
  reader: RegExp;
  start(url: string): { args: string[]; env?: Record<string, string> };
};

const TOOLS: Record<string, Tool> = {
  claude: {
    file: ".claude/.credentials.json",
    token: /"claudeAiOauth"[^}]*?"accessToken":\s*"([^"]+)"/,
    variable: "CLAUDE_CODE_OAUTH_TOKEN",
    reader: /^readClaudeCliCredentials/,
    start: (url) => ({
      args: ["-p", "hello"],
      env: { ANTHROPIC_BASE_URL: url, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
    }),
  },
  codex: {
    file: ".codex/auth.json",
    token: /"access_token":\s*"([^"]+)"/,
    variable: "CODEX_API_KEY",
    reader: /^readCodexCliCredentials/,
    start: (url) => ({
      args: [
        ...["exec", "--skip-git-repo-check", "-c", 'model_provider="probe"', "-c"],
        `model_providers.probe={name="probe",base_url="${url}/v1",requires_openai_auth=true}`,
        "hello",
      ],
    }),
  },
  gemini: {
    file: ".gemini/oauth_creds.json",
    token: /"access_token":\s*"([^"]+)"/,
    variable: "GEMINI_API_KEY",
    reader: /^readGeminiCliCredentials/,
    // An account's requests go to fixed addresses, so the recorder stands in as their proxy.
    start: (url) => ({
      args: ["-p", "hello"],
      env: {
        GEMINI_CLI_TRUST_WORKSPACE: "true",
        ...(process.env.GEMINI_API_KEY
          ? { GOOGLE_GEMINI_BASE_URL: url }
          : { GOOGLE_GENAI_USE_GCA: "true", HTTPS_PROXY: url, NODE_TLS_REJECT_UNAUTHORIZED: "0" }),
      },
    }),
  },
};

/** Listens on loopback, and keeps the credential of each request that is not about the token itself. */
async function startRecorder(): Promise<{ url: string; credentials: Set<string> }> {
  const credentials = new Set<string>();
  const record: RequestListener = ({ url, headers }, response) => {
    if (url?.includes("tokeninfo")) {
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ expires_in: 3600, scope: "email" }));
      return;
    }
    const sent = headers.authorization ?? headers["x-goog-api-key"] ?? "";
    credentials.add(String(sent).replace(/^Bearer /, ""));
    response.writeHead(400).end();
  };
  const pem = execFileSync(
    "openssl",
    "req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=recorder".split(" "),
    { stdio: "pipe" },
  );
  const tls = createTlsServer({ key: pem, cert: pem }, record);
  const server = createServer(record).on("connect", (_, socket) => {
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    tls.emit("connection", socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, credentials };
}

type Reader = () => { access?: string; token?: string } | null;

/** The build renames its exports, but the functions keep their names. */
async function findReader(name: RegExp): Promise<Reader | undefined> {
  const files = readdirSync(`${APP}/dist`).filter((file) =>
    /^(cli-credentials|provider-auth|store)-.*js$/.test(file),
  );
  for (const file of files) {
    const exported = Object.values(await import(`${APP}/dist/${file}`));
    const found = exported.find((value) => typeof value === "function" && name.test(value.name));
    if (found) return found as Reader;
  }
  return undefined;
}

await probe("logins", async () => {
  const name = requiredEnv("MATRIX_LOGIN");
  const tool = TOOLS[name];
  assert.ok(tool, `this probe knows no login named ${name}`);
  const path = join(homedir(), tool.file);
  const staged = existsSync(path) ? readFileSync(path, "utf8") : "";
  const token = staged.match(tool.token)?.[1];
  const key = staged.match(/"OPENAI_API_KEY":\s*"([^"]+)"/)?.[1];
  const expected = process.env[tool.variable] || token || key;
  assert.ok(expected, `found no credential in ~/${tool.file} or ${tool.variable}`);

  await step(
    `${name} presents the staged ${expected === token ? "subscription" : "key"}`,
    async () => {
      const { url, credentials } = await startRecorder();
      const { args, env } = tool.start(url);
      const cli = spawn(`/opt/agent-clis/bin/${name}`, args, {
        cwd: tmpdir(),
        env: { ...process.env, ...env },
        stdio: ["ignore", "pipe", "pipe"],
      });
      onExit(() => cli.kill());
      let output = "";
      for (const stream of [cli.stdout, cli.stderr])
        stream.on("data", (chunk) => (output += chunk));
      showOnFailure(name, () => output);
      await waitFor("its first request", () => credentials.has(expected) || cli.exitCode !== null);
      assert.ok(credentials.has(expected), "it exited without sending the credential");
    },
  );

  const reads = `OpenClaw reads ~/${tool.file}`;
  if (!token) return skipStep(reads, "it holds no subscription");
  const reader = await findReader(tool.reader);
  if (!reader) return skipStep(reads, "this version has no reader for it");
  await step(reads, () => {
    const credential = reader();
    assert.ok((credential?.access ?? credential?.token) === token, "it rejects the file");
  });
});

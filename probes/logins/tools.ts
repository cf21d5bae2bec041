// For each agent CLI: the credentials that the job has for it, and how to make it send one.
import { useZenKey } from "../agents/acp-agents.ts";
import { GEMINI_ACCOUNT, selectGeminiLogin } from "../agents/gemini.ts";
import { readAtHome } from "../agents/home.ts";

export type Tool = {
  /** What the CLI may send, each under the name that the step gives it. */
  accepted: Record<string, string | undefined>;
  /** A subscription's access token, and OpenClaw's function that reads it. */
  subscription?: { token?: string; reader: RegExp };
  args: string[];
  env?: Record<string, string>;
};

const { env } = process;

/** For requests that go to fixed addresses. */
function asProxy(url: string): Record<string, string> {
  return { HTTPS_PROXY: url, NODE_TLS_REJECT_UNAUTHORIZED: "0" };
}

/** Each takes the recorder's URL. */
export const TOOLS: Record<string, (url: string) => Tool> = {
  claude(url) {
    type File = { claudeAiOauth: { accessToken?: string } };
    const token = readAtHome<File>(".claude/.credentials.json").claudeAiOauth?.accessToken;
    const variable = env.CLAUDE_CODE_OAUTH_TOKEN;
    return {
      accepted: variable ? { key: variable } : { subscription: token },
      subscription: { token, reader: /^readClaudeCliCredentials/ },
      args: ["-p", "hello"],
      env: { ANTHROPIC_BASE_URL: url, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
    };
  },
  codex(url) {
    type File = { tokens: { access_token?: string }; OPENAI_API_KEY: string };
    const file = readAtHome<File>(".codex/auth.json");
    const token = file.tokens?.access_token;
    const variable = env.CODEX_API_KEY;
    return {
      accepted: variable ? { key: variable } : { subscription: token, key: file.OPENAI_API_KEY },
      subscription: { token, reader: /^readCodexCliCredentials/ },
      args: [
        ...["exec", "--skip-git-repo-check", "-c", 'model_provider="probe"', "-c"],
        `model_providers.probe={name="probe",base_url="${url}/v1",requires_openai_auth=true}`,
        "hello",
      ],
    };
  },
  gemini(url) {
    const account = readAtHome<{ access_token: string; refresh_token: string }>(GEMINI_ACCOUNT);
    const key = selectGeminiLogin();
    // A withheld token is of no use.
    const refresh = account.refresh_token?.replace("withheld-by-ocdock", "");
    return {
      accepted: key ? { key } : { subscription: account.access_token, "refresh token": refresh },
      subscription: { token: account.access_token, reader: /^readGeminiCliCredentials/ },
      args: ["-p", "hello"],
      env: { GEMINI_CLI_TRUST_WORKSPACE: "true", ...asProxy(url) },
    };
  },
  droid: (url) => ({
    accepted: { key: env.FACTORY_API_KEY },
    args: ["exec", "hello"],
    env: { FACTORY_API_BASE_URL: url },
  }),
  opencode(url) {
    useZenKey();
    type File = Record<string, { key?: string; access?: string }>;
    const saved = Object.entries(readAtHome<File>(".local/share/opencode/auth.json"));
    const tokens = saved.map(([name, login]) => [`login for ${name}`, login?.key ?? login?.access]);
    return {
      accepted: { key: env.OPENCODE_API_KEY, ...Object.fromEntries(tokens) },
      args: ["run", "hello"],
      env: { OPENCODE_DISABLE_MODELS_FETCH: "1", ...asProxy(url) },
    };
  },
};

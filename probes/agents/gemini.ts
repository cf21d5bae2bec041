// Gemini CLI logs in as its settings say, even where the job has only another kind of credential.
import { readAtHome, writeAtHome } from "./home.ts";

const SETTINGS = ".gemini/settings.json";
export const GEMINI_ACCOUNT = ".gemini/oauth_creds.json";
/** OpenClaw's further names for the key, which the CLI does not read. */
const ROTATED_KEY = /^(GEMINI_API_KEY(S|_\w+)|OPENCLAW_LIVE_GEMINI_KEY)$/;

type Settings = { security: { auth?: { selectedType?: string } } };

/** Makes the settings choose the job's key, or else its account. Returns the key. */
export function selectGeminiLogin(): string | undefined {
  const { env } = process;
  const rotated = Object.keys(env).find((name) => ROTATED_KEY.test(name));
  if (rotated) env.GEMINI_API_KEY ||= env[rotated]?.trim().split(/[\s,;]/)[0];

  const settings = readAtHome<Settings>(SETTINGS);
  const prefersVertex = settings.security?.auth?.selectedType === "vertex-ai";
  // The CLI takes GOOGLE_API_KEY only for Vertex AI.
  const vertex = Boolean(env.GOOGLE_API_KEY) && (prefersVertex || !env.GEMINI_API_KEY);
  const key = vertex ? env.GOOGLE_API_KEY : env.GEMINI_API_KEY;
  const keyType = vertex ? "vertex-ai" : "gemini-api-key";
  const security = {
    ...settings.security,
    auth: { selectedType: key ? keyType : "oauth-personal" },
  };
  writeAtHome(SETTINGS, JSON.stringify({ ...settings, security }));
  return key;
}

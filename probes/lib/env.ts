// The job's variables. An empty one counts as unset.

export const isMock = process.env.OCDOCK_MOCK === "1";
/** Some lanes have the scripted provider without --mock too. */
export const hasMockProvider = Boolean(process.env.MOCK_PROVIDER_URL);
export const isRelease = Boolean(process.env.OCDOCK_RELEASE);

export function requiredEnv(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set; the recipe has to set it`);
  return value;
}

export function listEnv(name: string): string[] {
  return (process.env[name] ?? "")
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
}

export function numberEnv(name: string, fallback: number): number {
  const value = process.env[name]?.trim();
  if (!value) return fallback;
  if (!/^\d+$/.test(value)) throw new Error(`${name} is "${value}"; set it to a whole number`);
  return Number(value);
}

export function flagEnv(name: string, fallback: boolean): boolean {
  const value = process.env[name]?.trim().toLowerCase();
  if (!value) return fallback;
  if (["1", "true", "yes", "on"].includes(value)) return true;
  if (["0", "false", "no", "off"].includes(value)) return false;
  throw new Error(`${name} is "${value}"; set it to 1 or 0`);
}

/** The variables for OpenClaw. It takes any `MATRIX_*` one as a wish for its Matrix channel. */
export function inheritedEnv(): Record<string, string | undefined> {
  return Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !name.startsWith("MATRIX_")),
  );
}

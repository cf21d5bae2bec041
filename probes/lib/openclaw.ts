// One OpenClaw installation: a home folder, its config, and the CLI run in it.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import JSON5 from "json5";
import { causeIn } from "./cause.ts";
import { hasMockProvider, inheritedEnv, isRelease } from "./env.ts";
import { tempDir } from "./files.ts";
import { APP } from "./version.ts";

const CLI = `${APP}/openclaw.mjs`;

export type Config = { [key: string]: unknown };
export type Env = Record<string, string | undefined>;
export type RunOptions = { env?: Env; input?: string; timeoutMs?: number };
export type RunResult = { code: number | null; stdout: string; stderr: string };

/** For a command or gateway in which no bundled plugin has a part. Each start reads all of them. */
export const NO_BUNDLED_PLUGINS: Env = { OPENCLAW_DISABLE_BUNDLED_PLUGINS: "1" };

/** Takes the preloads away, so that OpenClaw loads and collects as it does for a user. */
export const NO_PRELOADS: Env = { NODE_OPTIONS: process.env.NODE_OPTIONS };

const PRELOAD = join(import.meta.dirname, "../preload");
const PRELOADS: Env = {
  NODE_OPTIONS: [
    process.env.NODE_OPTIONS,
    `--require ${PRELOAD}/import-cache.cts`,
    `--require ${PRELOAD}/no-idle-gc.cts`,
  ].join(" "),
};

// Beside the mock there is no way out, and Docker 20.10 leaves a look-up of an outside name
// unanswered. A gateway makes three. They would take 20 s each, and hold up that of the mock.
const SHORT_LOOKUPS: Env = { RES_OPTIONS: "timeout:1 attempts:2", UV_THREADPOOL_SIZE: "8" };

// What OpenClaw loads stays in use, so collecting while the heap first grows frees little.
// NODE_OPTIONS does not take these.
const HEAP_FLAGS = ["--initial-old-space-size=512", "--no-memory-reducer", "--no-flush-bytecode"];

/** The arguments with which Node runs OpenClaw. */
export function nodeArgs(args: string[], cli = CLI): string[] {
  return [...HEAP_FLAGS, cli, ...args];
}

export class OpenClaw {
  readonly home: string;
  readonly stateDir: string;
  readonly configPath: string;
  readonly workspace: string;
  /** What every command gets. A probe may change it. */
  readonly env: Env;
  /** The CLI's entry file. A probe that installs its own copy changes it. */
  cli = CLI;

  /** An empty home, with no login files in it. */
  static fresh(env: Env = {}): OpenClaw {
    return new OpenClaw(tempDir("home"), env);
  }

  /** The job user's home, which holds the job's copy of its logins. */
  static withLogins(env: Env = {}): OpenClaw {
    return new OpenClaw(homedir(), env);
  }

  private constructor(home: string, env: Env) {
    this.home = home;
    this.stateDir = join(home, ".openclaw");
    this.configPath = join(this.stateDir, "openclaw.json");
    this.workspace = join(this.stateDir, "workspace");
    this.env = {
      ...inheritedEnv(),
      ...(isRelease ? PRELOADS : {}),
      ...(hasMockProvider ? SHORT_LOOKUPS : {}),
      HOME: home,
      OPENCLAW_STATE_DIR: this.stateDir,
      OPENCLAW_CONFIG_PATH: this.configPath,
      // The CLI otherwise starts Node a second time.
      OPENCLAW_NO_RESPAWN: "1",
      NO_COLOR: "1",
      ...env,
    };
  }

  /** The folder of the package that `cli` belongs to. */
  get root(): string {
    return dirname(realpathSync(this.cli));
  }

  readConfig<T = Config>(): T {
    return JSON5.parse(existsSync(this.configPath) ? readFileSync(this.configPath, "utf8") : "{}");
  }

  /** Lays each patch over the config file: maps merge, and all else replaces. */
  configure(...patches: Config[]): this {
    mkdirSync(this.stateDir, { recursive: true, mode: 0o700 });
    const config = patches.reduce(merge, this.readConfig());
    writeFileSync(this.configPath, JSON.stringify(config, null, 2), { mode: 0o600 });
    return this;
  }

  spawn(args: string[], env: Env = {}): ChildProcessWithoutNullStreams {
    return spawn(process.execPath, nodeArgs(args, this.cli), {
      cwd: this.home,
      env: { ...this.env, ...env },
    });
  }

  /** Runs a command to its end, whatever its exit code. */
  async tryRun(args: string[], options: RunOptions = {}): Promise<RunResult> {
    const { env, input, timeoutMs = 300_000 } = options;
    const child = this.spawn(args, env);
    child.stdin.end(input);
    const timer = setTimeout(() => child.kill("SIGKILL"), timeoutMs);
    const [stdout, stderr] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    clearTimeout(timer);
    if (child.killed) {
      throw new Error(`${label(args)} timed out after ${timeoutMs / 1000}s\n${stdout}${stderr}`);
    }
    return { code: child.exitCode, stdout, stderr };
  }

  /** Runs a command that has to succeed. */
  async run(args: string[], options?: RunOptions): Promise<RunResult> {
    const result = await this.tryRun(args, options);
    if (result.code !== 0) {
      const output = result.stdout + result.stderr;
      console.log(output);
      throw new Error(causeIn(output, `${label(args)} exited with ${result.code}`));
    }
    return result;
  }

  /** Runs a command with `--json` added. */
  async json<T>(args: string[], options?: RunOptions): Promise<T> {
    const { stdout, stderr } = await this.run([...args, "--json"], options);
    // Log lines such as `[plugins] …` can come first.
    const start = stdout.search(/^(\{|\[\s*[\]{"])/m);
    if (start < 0) throw new Error(`${label(args)} printed no JSON\n${stdout}${stderr}`);
    return JSON.parse(stdout.slice(start));
  }
}

function label(args: string[]): string {
  return `\`openclaw ${args.slice(0, 3).join(" ")}\``;
}

function isMap(value: unknown): value is Config {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function merge(base: Config, patch: Config): Config {
  const merged = { ...base };
  for (const [key, value] of Object.entries(patch)) {
    const old = merged[key];
    merged[key] = isMap(old) && isMap(value) ? merge(old, value) : value;
  }
  return merged;
}

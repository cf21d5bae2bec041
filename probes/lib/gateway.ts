// Starts a gateway as a child of the probe.
import { once } from "node:events";
import { connect as connectTcp } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { causeIn } from "./cause.ts";
import { isRelease } from "./env.ts";
import type { Config, Env, OpenClaw } from "./openclaw.ts";
import { Rpc, RpcError } from "./rpc.ts";
import { nonce, note, onExit, StepError, showOnFailure, waitFor } from "./steps.ts";

const START_TIMEOUT_MS = 300_000;
const STOP_TIMEOUT_MS = 15_000;
const LOG_LINES_SHOWN = 60;
// OpenClaw gives one of its threads five seconds to start, which a busy machine can miss.
const STARVED = /state lease heartbeat did not become ready.*trigger=timeout/;
const STARTS = 3;

/** Parts that no lane needs unless it says so: set one to `undefined` in `env` to have it. */
export const TRIMMED: Env = {
  OPENCLAW_SKIP_CHANNELS: "1",
  OPENCLAW_SKIP_GMAIL_WATCHER: "1",
  OPENCLAW_SKIP_CRON: "1",
  OPENCLAW_SKIP_CANVAS_HOST: "1",
  OPENCLAW_SKIP_BROWSER_CONTROL_SERVER: "1",
  OPENCLAW_DISABLE_BONJOUR: "1",
};

/**
 * For a lane that checks neither memory nor the pruning of old sessions. Memory indexes each turn
 * at several times its cost, and pruning starts a thread and a process after each.
 */
export const NO_UPKEEP: Config = {
  plugins: { slots: { memory: "none" } },
  session: { maintenance: { mode: "warn" } },
};

export type GatewayOptions = {
  port?: number;
  bind?: "loopback" | "lan";
  token?: string;
  env?: Env;
  /** Prints the log as it comes. */
  verbose?: boolean;
};

export type Gateway = {
  url: string;
  httpUrl: string;
  token: string;
  /** `--url` and `--token`, for the CLI. */
  flags: string[];
  /** An operator's connection. It waits out a start or a restart. */
  connect(): Promise<Rpc>;
  log(): string;
  exited: Promise<unknown>;
  stop(): Promise<void>;
};

export function gatewayConfig(token: string, port = 18789, bind = "loopback"): Config {
  return {
    gateway: {
      mode: "local",
      port,
      bind,
      auth: { mode: "token", token },
      controlUi: { enabled: false },
    },
  };
}

/** Resolves once the gateway accepts an operator. Its log is shown if the probe fails. */
export async function startGateway(claw: OpenClaw, options: GatewayOptions = {}): Promise<Gateway> {
  for (let start = 1; ; start++) {
    const gateway = spawnGateway(claw, options);
    try {
      (await gateway.connect()).close();
      return gateway;
    } catch (error) {
      if (start === STARTS || !STARVED.test(gateway.log())) {
        throw new StepError("the gateway starts", { cause: error });
      }
      note("the gateway gave up on a slow start, and was started again");
      await gateway.stop();
    }
  }
}

function spawnGateway(claw: OpenClaw, options: GatewayOptions): Gateway {
  const { port = 18789, bind = "loopback" } = options;
  const token = options.token ?? process.env.OPENCLAW_GATEWAY_TOKEN ?? nonce("token");
  claw.configure(gatewayConfig(token, port, bind));
  const child = claw.spawn(["gateway"], {
    ...TRIMMED,
    OPENCLAW_GATEWAY_TOKEN: token,
    ...options.env,
  });
  const exited = once(child, "exit");
  let log = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (chunk) => {
      log += chunk;
      if (options.verbose) process.stdout.write(chunk);
    });
  }
  showOnFailure("gateway log", () => log.split("\n").slice(-LOG_LINES_SHOWN).join("\n"));
  const stop = async () => {
    child.kill("SIGTERM");
    await Promise.race([exited, sleep(STOP_TIMEOUT_MS)]);
    child.kill("SIGKILL");
    await exited;
  };
  // Node saves its compile cache only at an orderly exit.
  onExit(isRelease ? stop : () => child.kill("SIGKILL"));

  const url = `ws://127.0.0.1:${port}`;
  const tryConnect = async () => {
    const end = child.exitCode ?? child.signalCode;
    if (end !== null) throw new Error(causeIn(log, `the gateway exited with ${end}`));
    return (await isListening(port)) && Rpc.connect(url, { token }).catch(unlessStarting);
  };
  return {
    url,
    httpUrl: `http://127.0.0.1:${port}`,
    token,
    flags: ["--url", url, "--token", token],
    connect: () => waitFor("the gateway to accept a client", tryConnect, START_TIMEOUT_MS),
    log: () => log,
    exited,
    stop,
  };
}

/** For a service: fails with the cause once the gateway has ended. */
export async function untilExit({ exited, log }: Gateway): Promise<never> {
  await exited;
  throw new Error(causeIn(log(), "the gateway exited"));
}

/** A gateway that is still starting drops the socket or says UNAVAILABLE; a refusal is final. */
export function unlessStarting(error: unknown): undefined {
  if (error instanceof RpcError && error.code !== "UNAVAILABLE") throw error;
}

function isListening(port: number): Promise<boolean> {
  const socket = connectTcp(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

// A probe's life and output. recipes/_probe.yaml reads the lines printed here.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const EXIT_SKIPPED = 77;

class Skip extends Error {}

const cleanups: (() => unknown)[] = [];
const evidence: { title: string; text: () => string }[] = [];
let passedSteps = 0;

/** Runs a probe and exits. The proof line needs at least one passed step. */
export async function probe(name: string, body: () => Promise<void>): Promise<never> {
  const [code, lastLine] = await new Promise<void>((resolve, reject) => {
    process.on("uncaughtException", reject);
    body().then(resolve, reject);
  }).then(
    (): [number, string] =>
      passedSteps > 0 ? [0, `probe passed: ${name}`] : [EXIT_SKIPPED, "no step was run"],
    (error): [number, string] => {
      if (error instanceof Skip) return [EXIT_SKIPPED, error.message];
      for (const { title, text } of evidence) console.log(`--- ${title}\n${text().trimEnd()}\n---`);
      return [1, `probe failed: ${name}: ${describe(error)}`];
    },
  );
  for (const cleanup of cleanups.reverse()) await cleanup();
  await new Promise((flushed) => process.stdout.write(`${lastLine}\n`, flushed));
  process.exit(code);
}

export async function step<T>(name: string, body: () => T | Promise<T>): Promise<T> {
  try {
    const value = await body();
    passedSteps += 1;
    console.log(`ok: ${name}`);
    return value;
  } catch (error) {
    throw error instanceof Skip ? error : new Error(name, { cause: error });
  }
}

/** Ends the whole probe as skipped. For a feature that is absent, never for one that is broken. */
export function skip(reason: string): never {
  throw new Skip(reason);
}

/** Says that one step was left out; the probe goes on. */
export function skipStep(name: string, reason: string): void {
  console.log(`skipped: ${name} (${reason})`);
}

/** A fact to keep in the job's result, such as a version. */
export function note(text: string): void {
  console.log(`note: ${text}`);
}

export function onExit(cleanup: () => unknown): void {
  cleanups.push(cleanup);
}

export function showOnFailure(title: string, text: () => string): void {
  evidence.push({ title, text });
}

/** An error's message, followed by those of its causes. */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause ? `${error.message}: ${describe(error.cause)}` : error.message;
}

export function nonce(prefix = "nonce"): string {
  return `${prefix}-${randomBytes(6).toString("hex")}`;
}

/** Polls until `check` gives something truthy. An error from it ends the wait. */
export async function waitFor<T>(
  what: string,
  check: () => T | Promise<T>,
  timeoutMs = 120_000,
): Promise<Exclude<NonNullable<T>, false>> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const value = await check();
    if (value) return value as Exclude<NonNullable<T>, false>;
    if (Date.now() > deadline) throw new Error(`waited ${timeoutMs / 1000}s for ${what}`);
    await sleep(250);
  }
}

// A probe's life and output. recipes/_probe.yaml reads the lines printed here.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { type StepResult, writeJunit } from "./junit.ts";
import { unmatchedPrompt } from "./provider.ts";

const EXIT_SKIPPED = 77;
const REASON_LENGTH = 500;
const FIRST_POLL_MS = 10;
const POLL_MS = 250;
const MOCK_POLL_MS = 2000;

class Skip extends Error {}

/** Its message is the step's name, and its cause says why the step failed. */
export class StepError extends Error {}

const cleanups: (() => unknown)[] = [];
const evidence: { title: string; text: () => string }[] = [];
const results: StepResult[] = [];
let currentStep: string | undefined;

/** Runs a probe and exits. The proof line needs at least one passed step, and no failed one. */
export async function probe(name: string, body: () => Promise<void>): Promise<never> {
  let skipped = "no step was run";
  let finished = false;
  try {
    await new Promise<void>((resolve, reject) => {
      process.on("uncaughtException", reject);
      watchMock().catch(reject);
      // An unmatched prompt is the cause of whatever else went wrong.
      body().finally(checkMock).then(resolve, reject);
    });
    finished = true;
  } catch (error) {
    if (error instanceof Skip) skipped = error.message;
    else recordFailure(name, error);
  }

  const failures = results.filter(({ outcome }) => outcome === "failure");
  const passed = finished && results.some(({ outcome }) => outcome === "passed");
  if (failures.length > 0) {
    for (const { title, text } of evidence) console.log(`--- ${title}\n${text().trimEnd()}\n---`);
  }
  for (const cleanup of cleanups.reverse()) await cleanup();
  writeJunit(name, results);
  const [first, ...others] = failures;
  if (!first) return passed ? exit(0, `probe passed: ${name}`) : exit(EXIT_SKIPPED, skipped);
  const step = first.name === name ? "" : `${first.name}: `;
  const more = others.length > 0 ? ` (and ${others.length} more failed)` : "";
  return exit(1, `probe failed: ${step}${first.reason}${more}`);
}

/** Runs a service, which is not meant to end. Its last line says why it did. */
export async function service(body: () => Promise<void>): Promise<never> {
  const reason = await body().then(() => "it had nothing more to do", describe);
  return exit(1, `service failed: ${oneLine(reason)}`);
}

async function exit(code: number, lastLine: string): Promise<never> {
  await new Promise((flushed) => process.stdout.write(`${lastLine}\n`, flushed));
  process.exit(code);
}

async function watchMock(): Promise<void> {
  for (;;) {
    await sleep(MOCK_POLL_MS);
    await checkMock();
  }
}

async function checkMock(): Promise<void> {
  const prompt = await unmatchedPrompt();
  if (prompt === undefined) return;
  const cause = new Error(`the mock has no rule for the prompt ${JSON.stringify(prompt)}`);
  throw currentStep ? new StepError(currentStep, { cause }) : cause;
}

export async function step<T>(name: string, body: () => T | Promise<T>): Promise<T> {
  const start = Date.now();
  beginStep(name);
  try {
    const value = await body();
    passStep(name, Date.now() - start);
    return value;
  } catch (error) {
    await checkMock();
    throw error instanceof Skip ? error : new StepError(name, { cause: error });
  }
}

/** With `passStep` and `failStep`, for a step that another program takes. */
export function beginStep(name: string): void {
  currentStep = name;
}

export function passStep(name: string, ms?: number): void {
  currentStep = undefined;
  results.push({ name, outcome: "passed", ms });
  console.log(`ok: ${name}`);
}

/** The probe goes on, and fails at its end. */
export function failStep(name: string, reason: string): void {
  currentStep = undefined;
  if (results.some((result) => result.outcome === "failure" && result.name === name)) return;
  results.push({ name, outcome: "failure", reason: oneLine(reason) });
  console.log(`failed: ${name}: ${reason}`);
}

/** Fails the step that threw this error, or else `name`. */
export function recordFailure(name: string, error: unknown): void {
  if (error instanceof StepError) failStep(error.message, describe(error.cause));
  else failStep(name, describe(error));
}

/** Ends the whole probe as skipped. For a feature that is absent, never for one that is broken. */
export function skip(reason: string): never {
  throw new Skip(reason);
}

/** Says that one step was left out; the probe goes on. */
export function skipStep(name: string, reason: string): void {
  currentStep = undefined;
  results.push({ name, outcome: "skipped", reason });
  console.log(`skipped: ${name} (${reason})`);
}

export function oneLine(text: string): string {
  const line = stripVTControlCharacters(text).replace(/\s+/g, " ").trim();
  return line.length > REASON_LENGTH ? `${line.slice(0, REASON_LENGTH)}…` : line;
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
  for (let pause = FIRST_POLL_MS; ; pause = Math.min(2 * pause, POLL_MS)) {
    const value = await check();
    if (value) return value as Exclude<NonNullable<T>, false>;
    if (Date.now() > deadline) throw new Error(`waited ${timeoutMs / 1000}s for ${what}`);
    await sleep(pause);
  }
}

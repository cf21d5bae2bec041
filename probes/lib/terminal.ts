// Runs a command on a pseudo-terminal and answers its prompts, as a person at the keyboard would.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import type { Env } from "./openclaw.ts";
import { describe, waitFor } from "./steps.ts";

const ENTER = "\r";
const DOWN = "\x1b[B";
const CLEAR_LINE = "\x15";
const KEY_GAP_MS = 50;
const TIMEOUT_MS = 300_000;
const MAX_PROMPTS = 40;
const MAX_OPTIONS = 100;
const LINES_SHOWN = 120;

/** An open prompt runs from `◆` to a `└` with nothing printed after it but a hint. */
const OPEN_PROMPT = /◆ +([^◆◇\n]+)\n[^◆◇]*└[^◆◇]*$/;
const CLOSED_PROMPT = /[◇■]/;

export type Answer = (terminal: Terminal) => Promise<void>;
export type Dialogue = [question: RegExp, answer: Answer][];
export type Outcome = { code: number | null; questions: string[]; screen: string };

export const accept: Answer = (terminal) => terminal.press(ENTER);
export const yes: Answer = (terminal) => terminal.press("y");
export const no: Answer = (terminal) => terminal.press("n");

export function type(text: string): Answer {
  return (terminal) => terminal.press(CLEAR_LINE, text, ENTER);
}

export function choose(label: RegExp): Answer {
  return async (terminal) => {
    for (let moves = 0; !label.test(terminal.highlighted()); moves += 1) {
      assert.ok(moves < MAX_OPTIONS, `no option matches ${label}`);
      await terminal.pressAndSee(DOWN);
    }
    await terminal.press(ENTER);
  };
}

/** Ticks the first box of a list that insists on one. */
export const tickFirst: Answer = (terminal) => terminal.press(" ", ENTER);

/** A question that the dialogue does not know gets `otherwise`, so a new one stops nothing. */
export async function converse(
  command: string[],
  env: Env,
  dialogue: Dialogue,
  otherwise: Answer = accept,
): Promise<Outcome> {
  const terminal = new Terminal(command, env);
  const questions: string[] = [];
  try {
    for (let question = await terminal.next(); question; question = await terminal.next()) {
      questions.push(question);
      assert.ok(questions.length <= MAX_PROMPTS, "the questions do not end");
      const answer = dialogue.find(([pattern]) => pattern.test(question))?.[1] ?? otherwise;
      await terminal.answer(question, answer);
    }
    return { code: terminal.exitCode(), questions, screen: terminal.lastLines() };
  } catch (error) {
    throw new Error(`${describe(error)}\n${terminal.lastLines()}`);
  } finally {
    terminal.close();
  }
}

export function assertExit({ code, screen }: Outcome, wanted: number): void {
  assert.ok(code === wanted, `exited with ${code}, not ${wanted}\n${screen}`);
}

export function assertAsked({ questions, screen }: Outcome, question: RegExp): void {
  const asked = questions.some((text) => question.test(text));
  assert.ok(
    asked,
    `${question} is not among the questions ${JSON.stringify(questions)}\n${screen}`,
  );
}

class Terminal {
  private readonly child;
  private output = "";
  private readFrom = 0;
  private ended = false;

  constructor(command: string[], env: Env) {
    const line = `stty cols 200 rows 100 && exec ${command.map(quote).join(" ")}`;
    // Without --return, script(1) exits 0 whatever the command did.
    this.child = spawn("script", ["--quiet", "--return", "--command", line, "/dev/null"], {
      cwd: env.HOME,
      env: { ...env, TERM: "xterm-256color", SHELL: "/bin/sh" },
    });
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream.setEncoding("utf8").on("data", (chunk) => {
        this.output += chunk;
      });
    }
    this.child.on("close", () => {
      this.ended = true;
    });
  }

  /** The next question, or nothing once the command has ended. */
  async next(): Promise<string | undefined> {
    const open = () => this.unread().match(OPEN_PROMPT)?.[1]?.trim();
    await waitFor("a question or the command's end", () => this.ended || open(), TIMEOUT_MS);
    return this.ended ? undefined : open();
  }

  async answer(question: string, answer: Answer): Promise<void> {
    this.readFrom = this.output.lastIndexOf("◆");
    await answer(this);
    const taken = () => this.ended || CLOSED_PROMPT.test(this.unread());
    await waitFor(`"${question}" to take its answer`, taken);
    this.readFrom += this.output.slice(this.readFrom).search(CLOSED_PROMPT);
  }

  async press(...keys: string[]): Promise<void> {
    for (const key of keys) {
      this.child.stdin.write(key);
      await sleep(KEY_GAP_MS);
    }
  }

  async pressAndSee(key: string): Promise<void> {
    const before = this.highlighted();
    await this.press(key);
    await waitFor(`the highlight to leave "${before}"`, () => this.highlighted() !== before);
  }

  highlighted(): string {
    return [...this.unread().matchAll(/● ([^\r\n│]*)/g)].at(-1)?.[1] ?? "";
  }

  exitCode(): number | null {
    return this.child.exitCode;
  }

  lastLines(): string {
    const lines = stripVTControlCharacters(this.output).split(/[\r\n]+/);
    const worded = lines.filter((line) => /\w/.test(line));
    return worded.slice(-LINES_SHOWN).join("\n");
  }

  close(): void {
    this.child.kill("SIGKILL");
  }

  private unread(): string {
    return stripVTControlCharacters(this.output.slice(this.readFrom));
  }
}

function quote(word: string): string {
  return `'${word.replaceAll("'", "'\\''")}'`;
}

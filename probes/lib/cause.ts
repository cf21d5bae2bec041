// Finds in a program's output why it failed.
import { stripVTControlCharacters } from "node:util";

const FAILED_TEST = /^ FAIL {2}(.+)/;
/** Vitest follows an error's message with its stack, or with a rule. */
const END_OF_MESSAGE = /^ ❯ |^⎯|^\s+at /;
const ERROR = /error\b|\berr_|\bfail(ed|ure)?\b|\binvalid\b|\bcannot\b/i;
/** What launchers add after the real error. */
const AFTERMATH = /ELIFECYCLE|^\[test(:live)?\]|^\s+at |^\s*(throw\b|\^|[{}]|$)|^Node\.js v/;
const LINES_KEPT = 12;

export class CauseFinder {
  private test: string | undefined;
  private readonly message: string[] = [];
  private messageEnded = false;
  private lastLines: string[] = [];

  read(line: string): void {
    if (!AFTERMATH.test(line)) this.lastLines = [...this.lastLines, line].slice(-LINES_KEPT);
    const test = line.match(FAILED_TEST)?.[1];
    if (test) this.test ??= test;
    else if (this.test && !this.messageEnded) {
      this.messageEnded = END_OF_MESSAGE.test(line) || this.message.length === LINES_KEPT;
      if (!this.messageEnded) this.message.push(line);
    }
  }

  /** The first failed test of Vitest's report, or else the last lines from an error on. */
  cause(ending: string): string {
    if (this.test) return `${this.message.join("\n").trim()} (in ${this.test.trim()})`;
    const error = this.lastLines.findIndex((line) => ERROR.test(line));
    const lines = this.lastLines.slice(error < 0 ? -3 : error);
    return [ending, lines.join("\n")].filter(Boolean).join(": ");
  }
}

/** `ending` says how the program ended. */
export function causeIn(output: string, ending: string): string {
  const finder = new CauseFinder();
  for (const line of stripVTControlCharacters(output).split("\n")) finder.read(line);
  return finder.cause(ending);
}

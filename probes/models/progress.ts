// Turns the progress lines of a checkout's model tests into steps.
import { isMock } from "../lib/env.ts";
import { beginStep, failStep, passStep, skipStep } from "../lib/steps.ts";
import type { Tally } from "./tally.ts";

const PROGRESS = /\[live\] \[[\w-]+\] \d+\/\d+ (\S+): (.+)$/;
const STEP_STARTED = /^(prompt|tool-read|tool-exec|image|tool-only regression|[\w-]+[ -]probe)$/;
const STEP_SKIPPED = /^(.+) skip(?:ped)? \((.+)\)$/;
const MODEL_SKIPPED = /^skip \((.+)\)$/;
/** The tests' own decisions. Any other skip of a step means a wrong or empty answer. */
const NOT_TRIED = /^known |^no image input/;
/** An entry of the list with which the tests fail. */
const FAILURE = /^\d+\. (\S+): (.+)/;

export class Progress {
  hasFailure = false;
  isEmpty = true;
  private readonly tally: Tally;
  /** The step that each unfinished model is at. The tests say only when a step starts. */
  private readonly open = new Map<string, string | undefined>();
  private readonly errors = new Map<string, string>();

  constructor(tally: Tally) {
    this.tally = tally;
  }

  read(line: string): void {
    const [, failed, error = ""] = line.match(FAILURE) ?? [];
    if (failed) this.errors.set(failed, error);
    const [, model, message = ""] = line.match(PROGRESS) ?? [];
    if (!model) return;
    this.isEmpty = false;
    const current = this.open.get(model);
    const [, skipped, why = ""] = message.match(STEP_SKIPPED) ?? [];
    const excuse = message.match(MODEL_SKIPPED)?.[1];
    if (STEP_STARTED.test(message) && message !== current) {
      if (current) passStep(`${model}: ${current}`);
      this.open.set(model, message);
      beginStep(`${model}: ${message}`);
    } else if (message === "done") {
      if (current || !this.open.has(model)) passStep(`${model}: ${current ?? "answers"}`);
      this.open.delete(model);
      this.tally.pass(model);
    } else if (excuse) {
      this.open.delete(model);
      this.tally.skip(current ? `${model}: ${current}` : model, excuse);
    } else if (skipped) {
      if (skipped === current) this.open.set(model, undefined);
      const leaveOut = isMock && !NOT_TRIED.test(why) ? failStep : skipStep;
      leaveOut(`${model}: ${skipped}`, why);
    } else if (message === "failed" && !current) {
      this.open.set(model, undefined);
    }
  }

  failUnfinished(cause = "the test left it unfinished"): void {
    for (const [model, current] of this.open) {
      failStep(current ? `${model}: ${current}` : model, this.errors.get(model) ?? cause);
      this.hasFailure = true;
    }
  }
}

// Each model's outcome, and the lane's verdict from them.
import { isMock } from "../lib/env.ts";
import { describe, failStep, recordFailure, skip, skipStep } from "../lib/steps.ts";
import { isMeantBy, type Selection } from "./selection.ts";

// What says something about an account or a provider, and nothing about OpenClaw.
const ACCOUNT_TROUBLE =
  /rate.?limit|\b429\b|quota|billing|credit balance|usage limit|overloaded|refresh_token_reused/i;
// Catalogs list models that an account cannot use; that is no fault unless the user named one.
const CATALOG_DRIFT =
  /\b404\b|not.?found|unknown model|do not have access|timed out|waited \S+ for/i;

export class Tally {
  private readonly selection: Selection;
  private readonly done: string[] = [];

  constructor(selection: Selection) {
    this.selection = selection;
  }

  pass(model: string): void {
    this.done.push(model);
  }

  /** The mock has no limits and no outages, so there a model that gave no answer has failed. */
  skip(model: string, reason: string): void {
    if (isMock) failStep(model, reason);
    else skipStep(model, reason);
  }

  /** Tries one model. Whatever happens, the others still get their turn. */
  async attempt(model: string, test: () => Promise<void>): Promise<void> {
    try {
      await test();
      this.pass(model);
    } catch (error) {
      const reason = describe(error);
      const drift = this.selection.named.length === 0 ? reason.match(CATALOG_DRIFT) : null;
      const excuse = isMock ? null : (reason.match(ACCOUNT_TROUBLE) ?? drift);
      if (!excuse) return recordFailure(model, error);
      console.log(reason);
      this.skip(model, excuse[0]);
    }
  }

  /** Skips the lane unless it tested what was asked. A failed step outweighs that. */
  conclude(): void {
    const untested = this.selection.named.filter(
      (name) => !this.done.some((model) => isMeantBy(name, model)),
    );
    if (untested.length > 0) {
      skip(`named but not tested: ${untested.join(", ")}; check the name, its login and the log`);
    }
    if (this.done.length === 0) skip("no model was tested: none had a key, or each was skipped");
  }
}

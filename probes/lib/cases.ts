import { recordFailure, step } from "./steps.ts";

/** Runs steps that do not depend on each other: one failure hides none of the rest. */
export async function cases(bodies: Record<string, () => Promise<void>>): Promise<void> {
  for (const [name, body] of Object.entries(bodies)) {
    await step(name, body).catch((error) => recordFailure(name, error));
  }
}

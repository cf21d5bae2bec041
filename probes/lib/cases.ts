import { describe, step } from "./steps.ts";

/** Runs steps that do not depend on each other: one failure hides none of the rest. */
export async function cases(bodies: Record<string, () => Promise<void>>): Promise<void> {
  const failed: string[] = [];
  for (const [name, body] of Object.entries(bodies)) {
    await step(name, body).catch((error) => {
      failed.push(name);
      console.log(`failed: ${describe(error)}`);
    });
  }
  if (failed.length > 0) throw new Error(failed.join("; "));
}

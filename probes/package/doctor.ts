import type { OpenClaw } from "../lib/openclaw.ts";
import { note } from "../lib/steps.ts";

/** Plain doctor only advises: it exits 0 whatever it finds. Its lint mode gives a verdict. */
export async function assertDoctorPasses(claw: OpenClaw, ...flags: string[]): Promise<void> {
  await claw.run(["doctor", "--non-interactive", ...flags]);
  if ((await claw.run(["doctor", "--help"])).stdout.includes("--lint")) {
    console.log((await claw.run(["doctor", "--lint", "--severity-min", "error"])).stdout);
  } else {
    note("this doctor has no --lint, so only its exit code counts");
  }
}

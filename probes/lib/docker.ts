// The client that recipes/_engine.yaml mounts.
import { writeFiles } from "./files.ts";
import type { Env } from "./openclaw.ts";

const CLIENT = "/opt/docker";

/** These variables, with `docker` on the PATH and its plugins in reach. */
export function withDocker(env: Env): Env {
  writeFiles(`${env.HOME}/.docker`, {
    "config.json": { cliPluginsExtraDirs: [`${CLIENT}/cli-plugins`] },
  });
  return { ...env, PATH: `${CLIENT}/bin:${env.PATH}` };
}

// An npm registry with one package.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { showOnFailure } from "../lib/steps.ts";
import { type Plugin, tarball } from "../plugins/fixtures.ts";

/** Serves these versions of the package `name`, the last as `latest`, and gives the registry's URL. */
export async function serveRegistry(name: string, releases: Plugin[]): Promise<string> {
  const files = new Map<string | undefined, Buffer | string>();
  const requests: string[] = [];
  const server = createServer(({ method, url }, response) => {
    const file = files.get(url);
    response.statusCode = file ? 200 : 404;
    requests.push(`${method} ${url} ${response.statusCode}`);
    response.end(file ?? "{}");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  showOnFailure("requests to the registry", () => requests.join("\n"));
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  const versions: Record<string, object> = {};
  for (const release of releases) {
    const path = `/${name}/-/${name}-${release.version}.tgz`;
    const bytes = readFileSync(tarball(release));
    files.set(path, bytes);
    versions[release.version] = {
      ...JSON.parse(readFileSync(join(release.dir, "package.json"), "utf8")),
      dist: {
        tarball: origin + path,
        shasum: createHash("sha1").update(bytes).digest("hex"),
        integrity: `sha512-${createHash("sha512").update(bytes).digest("base64")}`,
      },
    };
  }
  const tags = { latest: releases.at(-1)?.version };
  files.set(`/${name}`, JSON.stringify({ name, "dist-tags": tags, versions }));
  return origin;
}

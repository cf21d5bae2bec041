// Preloaded into a packaged OpenClaw, which has thousands of modules in a few folders. Node works
// out each import from the start; these hooks reuse what it found for the same folder. Anything
// unusual, and every failure, is left to Node.
import type { ResolveFnOutput } from "node:module";

const { lstatSync, readFileSync } = process.getBuiltinModule("node:fs");

const FILE = "file://";
// With no escape, query or fragment, the path is the URL less its scheme.
const PLAIN_FILE = /^file:\/\/[\w./@+-]*\/node_modules\/openclaw\/[\w./@+-]+$/;

const answers = new Map<string, ResolveFnOutput>();
/** By folder and extension. Node answers with real paths, so no folder here is behind a link. */
const formats = new Map<string, ResolveFnOutput["format"]>();

function folderOf(url: string): string {
  return url.slice(0, url.lastIndexOf("/") + 1);
}

function kindOf(url: string): string {
  return folderOf(url) + url.slice(url.lastIndexOf("."));
}

/** A file that is named by its path, beside one like it that Node has resolved. */
function sibling(specifier: string, folder: string): ResolveFnOutput | undefined {
  if (!/^\.\.?\//.test(specifier)) return undefined;
  const url = new URL(specifier, folder).href;
  const format = formats.get(kindOf(url));
  if (!format || !PLAIN_FILE.test(url)) return undefined;
  const found = lstatSync(url.slice(FILE.length), { throwIfNoEntry: false });
  return found?.isFile() ? { url, format } : undefined;
}

process.getBuiltinModule("node:module").registerHooks({
  resolve(specifier, context, next) {
    const { parentURL, conditions } = context;
    // What `require` finds also depends on the caller's own search paths.
    if (!parentURL?.includes("/node_modules/openclaw/") || !conditions.includes("import")) {
      return next(specifier, context);
    }
    const folder = folderOf(parentURL);
    const key = `${folder} ${conditions} ${specifier}`;
    const known = answers.get(key);
    if (known) return known;
    const found = sibling(specifier, folder) ?? next(specifier, context);
    const answer = { ...found, shortCircuit: true };
    answers.set(key, answer);
    if (PLAIN_FILE.test(answer.url)) formats.set(kindOf(answer.url), answer.format);
    return answer;
  },

  // Node would read into a buffer, and decode that.
  load(url, context, next) {
    const { format, importAttributes } = context;
    if (format !== "module" || importAttributes?.type || !PLAIN_FILE.test(url)) {
      return next(url, context);
    }
    return { format, source: readFileSync(url.slice(FILE.length), "utf8"), shortCircuit: true };
  },
});

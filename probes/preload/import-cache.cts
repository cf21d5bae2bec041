// Preloaded into a packaged OpenClaw. Node resolves an import again for each file that has it,
// though the answer depends only on the file's folder, and OpenClaw has thousands of files in one.
// Each answer given here is one that Node gave, and a failure is not kept.
import type { ResolveFnOutput } from "node:module";

const resolved = new Map<string, ResolveFnOutput>();

process.getBuiltinModule("node:module").registerHooks({
  resolve(specifier, context, next) {
    const { parentURL, conditions } = context;
    // What `require` finds also depends on the caller's own search paths.
    if (!parentURL?.includes("/node_modules/openclaw/") || !conditions.includes("import")) {
      return next(specifier, context);
    }
    const folder = parentURL.slice(0, parentURL.lastIndexOf("/"));
    const key = `${folder} ${conditions} ${specifier}`;
    const answer = resolved.get(key) ?? { ...next(specifier, context), shortCircuit: true };
    resolved.set(key, answer);
    return answer;
  },
});

// Preloaded into a packaged OpenClaw. Its threads ask the inspector for a full collection when they
// go idle, to give memory back over days. Node still collects when a heap is full.

if (!process.getBuiltinModule("node:worker_threads").isMainThread) {
  const { prototype } = process.getBuiltinModule("node:inspector").Session;
  prototype.post = new Proxy(prototype.post, {
    apply(post, session, args) {
      if (args[0] !== "HeapProfiler.collectGarbage") return Reflect.apply(post, session, args);
      const done: unknown = args.at(-1);
      if (typeof done === "function") setImmediate(() => done(null, {}));
    },
  });
}

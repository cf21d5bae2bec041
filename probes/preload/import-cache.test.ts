import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tempDir, writeFiles } from "../lib/files.ts";

const WHERE = "export default import.meta.url;";

// In this order, each odd import follows a plain one that the cache could take it for.
const MAIN = `
const imports = [
  ["./a.js"], ["./b.js"], ["../dist/b.js"], ["./b.js?v=1.cjs"], ["./old.cjs"], ["./older.cjs"],
  ["./link.js"], ["./linked/c.js"], ["./linked/d.js"], ["./absent.js"], ["./folder.js"],
  ["./with space.js"], ["./100%25.js"], ["./bom.js"], ["./e.js", { with: { type: "json" } }],
  ["./untyped/module.js"], ["./untyped/script.js"], ["a.js"],
];
const results = [];
for (const [specifier, options] of imports) {
  results.push(await import(specifier, options).then((got) => got.default, (error) => error.code));
}
console.log(JSON.stringify(results));
`;

test("each import gives what it gives without the cache", (context) => {
  const top = tempDir("imports");
  context.after(() => rmSync(top, { recursive: true }));
  const root = writeFiles(join(top, "node_modules/openclaw"), {
    "package.json": { type: "module" },
    "dist/main.js": MAIN,
    ...Object.fromEntries(
      ["a", "b", "e", "with space", "100%", "folder.js/index"].map((name) => [
        `dist/${name}.js`,
        WHERE,
      ]),
    ),
    "dist/bom.js": `\uFEFF${WHERE}`,
    "dist/old.cjs": "module.exports = 'old';",
    "dist/older.cjs": "module.exports = 'older';",
    "dist/untyped/package.json": {},
    "dist/untyped/module.js": WHERE,
    "dist/untyped/script.js": "module.exports = 'script';",
    "other/c.js": WHERE,
    "other/d.js": WHERE,
  });
  symlinkSync("../other/c.js", join(root, "dist/link.js"));
  symlinkSync("../other", join(root, "dist/linked"));
  const results = (...flags: string[]): string[] => {
    const args = [...flags, join(root, "dist/main.js")];
    return JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8" }));
  };

  const plain = results();
  assert.deepEqual(
    plain.filter((result) => result.startsWith("ERR_")),
    [
      "ERR_MODULE_NOT_FOUND",
      "ERR_UNSUPPORTED_DIR_IMPORT",
      "ERR_IMPORT_ATTRIBUTE_TYPE_INCOMPATIBLE",
      "ERR_MODULE_NOT_FOUND",
    ],
  );
  assert.deepEqual(results("--require", join(import.meta.dirname, "import-cache.cts")), plain);
});

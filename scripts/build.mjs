// Builds dist/: one file for each folder of lib/, so that a program loads only what it uses.
// `--no-types` skips the declarations.
import { execFileSync } from 'node:child_process';
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const parts = ['core', 'evidence', 'bridge', 'proper-lockfile', 'cli'];

// Node finds the names that `import` can take from a CommonJS file by reading its text.
const dropInNames =
  '0 && (module.exports = { lock, lockSync, unlock, unlockSync, check, checkSync });\n';

// In an ES module bundle, the first `require` would fail before the loader could explain.
const bundleCheck = `"use strict";
if (typeof __dirname === 'undefined') throw new Error("kernlock has a native module, so it can't be bundled. Leave it out (esbuild --external:kernlock) and install it beside the bundle.");`;

const keepPartsApart = {
  name: 'keep-parts-apart',
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\.?\/(core|evidence|bridge)$/ }, ({ path }) => ({
      path: `./${basename(path)}.js`,
      external: true,
    }));
  },
};

const { outputFiles } = await build({
  absWorkingDir: root,
  entryPoints: {
    index: 'lib/index.ts',
    ...Object.fromEntries(parts.map((part) => [part, `lib/${part}/index.ts`])),
  },
  outdir: 'dist',
  bundle: true,
  packages: 'external',
  platform: 'node',
  target: 'node20',
  // esbuild exports through getters, which would slow every call from one file to another.
  footer: { js: "if (typeof module.exports === 'object') module.exports = { ...module.exports };" },
  banner: { js: bundleCheck },
  plugins: [keepPartsApart],
  write: false,
});

mkdirSync(join(root, 'dist'), { recursive: true });
for (const { path, text: code } of outputFiles) {
  const text = basename(path) === 'proper-lockfile.js' ? code + dropInNames : code;
  // By rename, so that a test that is running never loads half a file.
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
  renameSync(draft, path);
}

if (!process.argv.includes('--no-types')) {
  const tsc = join(root, 'node_modules/typescript/bin/tsc');
  execFileSync(process.execPath, [tsc, '--project', root], { stdio: 'inherit' });
}

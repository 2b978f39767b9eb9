// Builds dist/. index.js has the public calls and the core; every other folder of lib/ is a file of
// its own, so that a program loads only what it uses. `--no-types` skips the declarations.
import { execFileSync } from 'node:child_process';
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));

// In an ES module bundle, the first `require` would fail before the loader could explain.
const bundleCheck = `"use strict";
if (typeof __dirname === 'undefined') throw new Error("kernlock has a native module, so it can't be bundled. Leave it out (esbuild --external:kernlock) and install it beside the bundle.");`;

// Node finds the names that `import` can take from a CommonJS file by reading its text.
const dropInNames =
  '0 && (module.exports = { lock, lockSync, unlock, unlockSync, check, checkSync });';

const keepApart = (folders) => ({
  name: 'keep-apart',
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^\\.\\.?/(${folders.join('|')})$`) }, ({ path }) => ({
      path: `./${basename(path)}.js`,
      external: true,
    }));
  },
});

function bundle(source, apart, options) {
  return build({
    absWorkingDir: root,
    stdin: { contents: source, resolveDir: join(root, 'lib'), sourcefile: 'exports.js' },
    bundle: true,
    packages: 'external',
    platform: 'node',
    target: 'node20',
    banner: { js: bundleCheck },
    plugins: [keepApart(apart)],
    write: false,
    ...options,
  });
}

async function exportsOf(folder) {
  const options = { format: 'esm', metafile: true };
  const { metafile } = await bundle(`export * from './${folder}/index.ts'`, ['none'], options);
  return Object.values(metafile.outputs)[0].exports;
}

// A plain object: esbuild's own exports are getters, which slow both loading and every call.
async function exporting(folder) {
  const names = (await exportsOf(folder)).join(', ');
  return `import { ${names} } from './${folder}/index.ts'; module.exports = { ${names} };`;
}

// The other files reach the one copy of the core through a property that users don't see.
async function exportingCore() {
  const names = (await exportsOf('core')).filter((name) => name !== 'LockError').join(', ');
  return `import { ${names} } from './core/index.ts';
    Object.defineProperty(module.exports, Symbol.for('kernlock.core'), { value: { LockError, ${names} } });`;
}

async function write(name, source, { apart = ['core', 'evidence', 'bridge'], ...options } = {}) {
  const { outputFiles } = await bundle(source, apart, options);
  const text = outputFiles[0].text.replaceAll(
    'require("./core.js")',
    'require("./index.js")[Symbol.for("kernlock.core")]',
  );
  // By rename, so that a test that is running never loads half a file.
  const path = join(root, 'dist', `${name}.js`);
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
  renameSync(draft, path);
}

mkdirSync(join(root, 'dist'), { recursive: true });
await write('index', (await exporting('.')) + (await exportingCore()), {
  apart: ['evidence', 'bridge'],
});
await write('evidence', await exporting('evidence'));
await write('bridge', await exporting('bridge'));
const whole = (folder) => ({ stdin: undefined, entryPoints: [`lib/${folder}/index.ts`] });
await write('proper-lockfile', '', { ...whole('proper-lockfile'), footer: { js: dropInNames } });
await write('cli', '', whole('cli'));

if (!process.argv.includes('--no-types')) {
  const tsc = join(root, 'node_modules/typescript/bin/tsc');
  execFileSync(process.execPath, [tsc, '--project', root], { stdio: 'inherit' });
}

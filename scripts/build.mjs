// Builds dist/. index.js has the public calls and the core; every other folder of lib/ is a file of
// its own, so that a program loads only what it uses. `--no-types` skips the declarations.
import { execFileSync } from 'node:child_process';
import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const lib = join(root, 'lib');

// In an ES module bundle, the first `require` would fail before the loader could explain.
const BUNDLE_CHECK = `"use strict";
if (typeof __dirname === 'undefined') throw new Error("kernlock has a native module, so it can't be bundled. Leave it out (esbuild --external:kernlock) and install it beside the bundle.");`;

const DROP_IN_NAMES = ['lock', 'lockSync', 'unlock', 'unlockSync', 'check', 'checkSync'];

/** The property of index.js through which the other files reach the one copy of the core. */
const CORE = "Symbol.for('kernlock.core')";

const bundle = (options) =>
  build({
    absWorkingDir: root,
    bundle: true,
    packages: 'external',
    platform: 'node',
    target: 'node20',
    write: false,
    ...options,
  });

async function exportsOf(file) {
  const { metafile } = await bundle({
    entryPoints: [join(lib, file)],
    format: 'esm',
    metafile: true,
  });
  return Object.values(metafile.outputs)[0].exports;
}

const codes = await exportsOf('core/codes.ts');
const coreNames = (await exportsOf('core/index.ts')).filter((name) => !codes.includes(name));

const loadWhenUsed = {
  name: 'load-when-used',
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\.?\/(bridge|evidence)$/ }, ({ path }) => ({
      path: `./${basename(path)}.js`,
      external: true,
    }));
  },
};

const borrowCore = {
  name: 'borrow-core',
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\/index\.js$/ }, () => ({ external: true }));
    bundler.onLoad({ filter: /core.index\.ts$/ }, () => ({
      contents: `export * from './codes.ts';
        export const { ${coreNames} } = require('./index.js')[${CORE}];`,
    }));
  },
};

/** An entry whose exports are a plain object: esbuild's own getters slow loading and every call. */
async function plainExports(file, rest = '') {
  const names = await exportsOf(file);
  const contents = `import { ${names} } from './${file}'; module.exports = { ${names} }; ${rest}`;
  return { stdin: { contents, resolveDir: lib, sourcefile: 'exports.js' } };
}

// By rename, so that a test that is running never loads half a file.
function save(file, text) {
  const path = join(root, 'dist', file);
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
  renameSync(draft, path);
}

// Node finds the names that `import` can take from a CommonJS file by reading its text.
const namesForImport = (names) => `0 && (module.exports = { ${names.join(', ')} });`;

/** Reading a whole bundle for its names takes Node longer than running it, so `import` gets this. */
function writeImportStub(name, types, names) {
  const lines = [`const bundle = require('./${name}.js');`, 'module.exports = bundle;'];
  save(`${name}.import.js`, [...lines, namesForImport(names), ''].join('\n'));
  save(`${name}.import.d.ts`, `${types}\n`);
}

async function write(name, options) {
  const plugins = name === 'index' ? [loadWhenUsed] : [loadWhenUsed, borrowCore];
  const { outputFiles } = await bundle({ banner: { js: BUNDLE_CHECK }, plugins, ...options });
  save(`${name}.js`, outputFiles[0].text);
}

const lendCore = `import * as core from './core/index.ts';
  Object.defineProperty(module.exports, ${CORE}, {
    value: { ${coreNames.map((name) => `${name}: core.${name}`)} },
  });`;

mkdirSync(join(root, 'dist'), { recursive: true });
await write('index', await plainExports('index.ts', lendCore));
await write('evidence', await plainExports('evidence/index.ts'));
await write('bridge', await plainExports('bridge/index.ts'));
await write('cli', { entryPoints: ['lib/cli/index.ts'] });
await write('proper-lockfile', {
  entryPoints: ['lib/proper-lockfile/index.ts'],
  footer: { js: namesForImport(DROP_IN_NAMES) },
});
writeImportStub('index', "export * from './types/index';", await exportsOf('index.ts'));
writeImportStub(
  'proper-lockfile',
  "import lock = require('./types/proper-lockfile/index');\nexport = lock;",
  DROP_IN_NAMES,
);

if (!process.argv.includes('--no-types')) {
  rmSync(join(root, 'dist/types'), { recursive: true, force: true });
  const tsc = join(root, 'node_modules/typescript/bin/tsc');
  execFileSync(process.execPath, [tsc, '--project', root], { stdio: 'inherit' });
}

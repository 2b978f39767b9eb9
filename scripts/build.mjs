// Builds dist/: a file for each entry point, and one for the library that they share, since Node
// loads a few large files much faster than many small ones. Two parts that a plain lock doesn't need
// are entry points too, loaded when first used. `--no-types` skips the declarations.
import { execFileSync } from 'node:child_process';
import { chmodSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

// Node finds the names that `import` can take from a CommonJS file by reading its text.
const DROP_IN_NAMES =
  '0 && (module.exports = { lock, lockSync, unlock, unlockSync, check, checkSync });';

// esbuild's ES module output has no `require` for Node's own modules, but it keeps imports of them.
// So there, and only there, a small ES module supplies a spare. The plain calls stay in the text for
// file tracers, and the first stands outside the `try`, where Rollup would leave it unconverted.
const SPARE_FILE = 'spare-require.mjs';
// Its import must not take the name that users' own banners declare.
const SPARE_SOURCE = `import * as modules from 'node:module';
export const load = (name) => modules.createRequire(process.execPath)(name);
`;
const BUILTIN_CALL = /\brequire\(("node:[\w/]+")\)/g;

const spareRequire = {
  name: 'spare-require',
  buildStart() {
    this.emitFile({ type: 'asset', fileName: SPARE_FILE, source: SPARE_SOURCE });
  },
  renderChunk(code, { name }) {
    if (name === 'cli' || !code.match(BUILTIN_CALL)) return null;
    const intro = `const tryRequire = () => require("node:fs");
let spare;
try { tryRequire(); } catch { spare = require("${name.includes('/') ? '..' : '.'}/${SPARE_FILE}").load; }`;
    return code
      .replaceAll(BUILTIN_CALL, '(spare ? spare($1) : $&)')
      .replace('"use strict";', `$&\n${intro}`);
  },
};

// Files share names through getters, in case one is reassigned, which the lint forbids. A getter
// costs time to load, and at every use.
const GETTER = /^Object\.defineProperty\(exports, "(\w+)", \{[^}]*return ([\w$]+);\s*\}\s*\}\);/gm;

const plainExports = {
  name: 'plain-exports',
  renderChunk: (code) => code.replaceAll(GETTER, 'exports.$1 = $2;'),
};

const { version, exports } = JSON.parse(readFileSync('package.json', 'utf8'));

rmSync('dist', { recursive: true, force: true });
await build({
  input: {
    index: 'lib/index.ts',
    'holders/index': 'lib/holders/index.ts',
    'api/features': 'lib/api/features.ts',
    cli: 'lib/cli/index.ts',
    'proper-lockfile': 'lib/legacy/proper-lockfile/index.ts',
  },
  platform: 'node',
  external: [/^node-gyp-build/, 'signal-exit', '../holders/index', './features'],
  transform: { define: { KERNLOCK_VERSION: JSON.stringify(version) } },
  plugins: [spareRequire, plainExports],
  output: {
    dir: 'dist',
    format: 'cjs',
    strict: true,
    comments: false,
    // One other character would make V8 keep and scan the whole file at two bytes each.
    charset: 'ascii',
    chunkFileNames: '[name].js',
    // `import` scans the whole text of a CommonJS entry point, slowly. So index.js only re-exports.
    codeSplitting: { groups: [{ name: 'shared', test: /lib[\\/]index\.ts$/ }] },
    postFooter: ({ name }) => (name === 'proper-lockfile' ? DROP_IN_NAMES : ''),
  },
});
chmodSync('dist/cli.js', 0o755);

const tsc = (args, stdio) =>
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...args], { stdio });

/** Deletes the declarations that the entry points don't lead to. */
function dropPrivateTypes() {
  const entries = Object.values(exports).flatMap((entry) => entry.types ?? []);
  const listing = tsc(['--ignoreConfig', '--listFilesOnly', '--module', 'node16', ...entries]);
  const reached = new Set(
    String(listing)
      .split(/\r?\n/)
      .map((file) => resolve(file)),
  );
  for (const name of readdirSync('dist/types', { recursive: true })) {
    const file = resolve('dist/types', name);
    if (file.endsWith('.d.ts') && !reached.has(file)) rmSync(file);
  }
}

if (!process.argv.includes('--no-types')) {
  tsc([], 'inherit');
  dropPrivateTypes();
}

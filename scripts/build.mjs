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

// In esbuild's ESM output no CommonJS code can reach Node's modules, and its own error names no cure.
// The call stands outside the `try`, where Rollup would leave it unconverted.
const REQUIRE_CHECK = `const tryRequire = () => require('node:fs');
try { tryRequire(); } catch (cause) {
  throw new Error("kernlock is in a bundle that has no require(). Give esbuild the --banner:js in node_modules/kernlock/docs/bundling.md.", { cause });
}`;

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
  output: {
    dir: 'dist',
    format: 'cjs',
    strict: true,
    comments: false,
    chunkFileNames: '[name].js',
    // `import` scans the whole text of a CommonJS entry point, slowly. So index.js only re-exports.
    codeSplitting: { groups: [{ name: 'shared', test: /lib[\\/]index\.ts$/ }] },
    intro: ({ name }) => (name === 'shared' ? REQUIRE_CHECK : ''),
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

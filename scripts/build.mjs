// Builds dist/: a file for each entry point, and one for the code that they share, since Node loads
// a few large files much faster than many small ones. `--no-types` skips the declarations.
import { execFileSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

// Node finds the names that `import` can take from a CommonJS file by reading its text.
const DROP_IN_NAMES =
  '0 && (module.exports = { lock, lockSync, unlock, unlockSync, check, checkSync });';

rmSync('dist', { recursive: true, force: true });
await build({
  input: {
    index: 'lib/index.ts',
    cli: 'lib/cli/index.ts',
    'proper-lockfile': 'lib/legacy/proper-lockfile/index.ts',
  },
  platform: 'node',
  external: ['node-gyp-build', 'signal-exit'],
  output: {
    dir: 'dist',
    format: 'cjs',
    strict: true,
    comments: false,
    chunkFileNames: '[name].js',
    codeSplitting: { groups: [{ name: 'shared', minShareCount: 2 }] },
    postFooter: ({ name }) => (name === 'proper-lockfile' ? DROP_IN_NAMES : ''),
  },
});
chmodSync('dist/cli.js', 0o755);

if (!process.argv.includes('--no-types')) {
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
}

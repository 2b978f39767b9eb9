// Makes a fresh clone ready to run: installs the locked dependencies if need be, and builds.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

const root = new URL('..', import.meta.url);
const isInstalled = existsSync(new URL('node_modules/rolldown', root));
// `npm ci` runs the build too, as the package's prepare script.
execSync(isInstalled ? 'node scripts/build.mjs' : 'npm ci --include=dev', {
  cwd: root,
  stdio: 'inherit',
});

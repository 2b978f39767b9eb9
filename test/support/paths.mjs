// Where the package and its entry points are.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const command = join(root, 'dist/cli.js');
export const DROP_IN = join(root, 'dist/proper-lockfile.js');
export const ORIGINAL = 'proper-lockfile';

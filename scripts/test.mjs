// Runs the main suite, or the files that are named.
// Node 20 takes no glob, and given the folder it would run the fixtures too.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { testFiles } from './test-files.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));
const args = process.argv.slice(2);
const namesFiles = args.some((word) => word.endsWith('.test.mjs'));
const files = namesFiles ? [] : testFiles(root).map((file) => `test/${file}`);
const options = ['--test', '--test-reporter=spec', '--test-concurrency=2', '--test-timeout=300000'];
const { status } = spawnSync(process.execPath, [...options, ...args, ...files], {
  cwd: root,
  stdio: 'inherit',
});
process.exitCode = status ?? 1;

// Runs test/*.test.mjs. Node 20 takes no glob, and given the folder it would run the fixtures too.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';

const root = new URL('..', import.meta.url);
const files = readdirSync(new URL('test', root))
  .filter((name) => name.endsWith('.test.mjs'))
  .map((name) => `test/${name}`);
const options = ['--test', '--test-reporter=spec', '--test-concurrency=2', '--test-timeout=300000'];
const { status } = spawnSync(process.execPath, [...options, ...process.argv.slice(2), ...files], {
  cwd: root,
  stdio: 'inherit',
});
process.exitCode = status ?? 1;

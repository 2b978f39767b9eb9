// Three processes count to 50 each under one lock. Prints the total.
import { execFile } from 'node:child_process';
import { readFile, writeFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { withLock } from 'kernlock';

const read = async () => Number(await readFile('count', 'utf8'));

async function count() {
  for (let i = 0; i < 50; i++) {
    await withLock('count.lock', async () => writeFile('count', `${(await read()) + 1}`));
  }
}

async function countInThreeProcesses() {
  await writeFile('count', '0');
  const counter = () => promisify(execFile)(process.execPath, [process.argv[1], 'counter']);
  await Promise.all([counter(), counter(), counter()]);
  process.stdout.write(`${await read()}\n`);
}

// No top-level await, so that it can be bundled as CommonJS.
if (!process.argv.includes('--help'))
  void (process.argv.at(-1) === 'counter' ? count() : countInThreeProcesses());

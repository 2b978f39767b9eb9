// The program that each bundler gets. It uses both entry points and the parts that load late, and
// none of them for --help.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { inspectSync, keyPath, lockSync, updateFileSync } from 'kernlock';
import { lockSync as dropIn } from 'kernlock/proper-lockfile';
import './main-job.mjs';

function useEveryPart(name) {
  dropIn(name, { realpath: false })();

  const path = keyPath('.', name);
  const [first, second] = [1, 2].map(() => lockSync(path, { label: 'bundled', slots: 2 }));
  assert.deepEqual([first.slot, second.slot].sort(), [0, 1]);
  assert.equal(inspectSync(path).holders[0].label, 'bundled');
  first.release();
  second.release();

  updateFileSync(`${name}.txt`, () => 'saved');
  assert.equal(readFileSync(`${name}.txt`, 'utf8'), 'saved');
}

if (process.argv.includes('--help')) console.log('usage');
else useEveryPart(`${process.pid}`);

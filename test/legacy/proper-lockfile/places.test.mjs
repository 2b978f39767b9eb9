// Where a call puts its directory. These change the working folder, so they run one at a time.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { check, checkSync, lock, lockSync } from 'kernlock/proper-lockfile';
import { dataFile, HOUR, makeOld, scratch } from '../../support/files.mjs';
import { oldDirectory } from '../../support/legacy.mjs';

function startIn(folder, start) {
  const before = process.cwd();
  process.chdir(folder);
  try {
    return start();
  } finally {
    process.chdir(before);
  }
}

test('a call goes by its own lockfilePath and folder, whatever came before', (t) => {
  const [file, one, other] = [dataFile(t), scratch(t), scratch(t)];
  const assertMadeAt = (directory, options) => {
    const release = lockSync(file, options);
    assert.ok(fs.existsSync(directory), directory);
    release();
  };
  assertMadeAt(`${file}.lock`, {});
  assertMadeAt(join(one, 'a'), { lockfilePath: join(one, 'a') });
  for (const folder of [one, other]) {
    startIn(folder, () => assertMadeAt(join(folder, 'b'), { lockfilePath: 'b' }));
  }
});

test('and by its own stale', (t) => {
  const file = dataFile(t);
  oldDirectory(`${file}.lock`);
  makeOld(`${file}.lock`, HOUR);
  assert.deepEqual([checkSync(file, { stale: 2 * HOUR }), checkSync(file)], [true, false]);
});

test('a chdir during a call locks nothing in the new folder', async (t) => {
  const top = scratch(t);
  const files = ['a', 'b'].map((name) => join(top, name, 'data'));
  for (const file of files) {
    fs.mkdirSync(dirname(file));
    fs.writeFileSync(file, '');
  }
  const before = process.cwd();
  const taking = startIn(dirname(files[0]), () => lock('data'));
  process.chdir(dirname(files[1]));
  const release = await taking.finally(() => process.chdir(before));
  assert.deepEqual([await check(files[0]), await check(files[1])], [true, false]);
  await release();
});

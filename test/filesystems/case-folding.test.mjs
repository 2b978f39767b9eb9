// Runs in the guest, on the volumes that guest.sh mounts.
import assert from 'node:assert/strict';
import { existsSync, symlinkSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { inspect, lock, tryLock, withLock } from 'kernlock';

const ascii = ['Job.Lock', 'JOB.LOCK', 'job.lock'];
const accented = ['Caf\u00e9.lock', 'CAF\u00c9.LOCK', 'cafe\u0301.lock'];
const sharpS = ['Stra\u00dfe.lock', 'STRASSE.lock'];
const volumes = [
  ['vfat', '/run/mounts/vfat', [ascii]],
  ['ext4 with casefold', '/run/mounts/casefold/folded', [ascii, accented, sharpS]],
];

for (const [volume, folder, groups] of volumes) {
  for (const spellings of groups) {
    test(`${volume}: the name guard covers ${spellings.join(', ')} after a deletion`, async () => {
      const paths = spellings.map((name) => join(folder, name));
      for (const path of paths) {
        await withLock(path, async () => {
          for (const other of paths.filter((each) => each !== path)) {
            assert.ok(existsSync(other), 'the volume takes both for one name');
            unlinkSync(other);
            assert.equal(await tryLock(other), null, `${other} while ${path} is held`);
          }
        });
      }
    });
  }
}

test('ext4 without casefold: names that differ in case are different locks', async () => {
  const locks = [];
  for (const name of ascii) locks.push(await lock(join('/run/mounts/casefold', name), 0));
  for (const held of locks) await held.release();
});

for (const [volume, folder] of volumes) {
  test(`${volume}: inspect sees the holder of a deleted file by another spelling`, async () => {
    await withLock(join(folder, 'Gone.Lock'), async ({ path }) => {
      unlinkSync(path);
      assert.equal((await inspect(join(folder, 'GONE.LOCK'))).locked, true);
    });
  });
}

test("ext4 with casefold: a link's target is guarded under another spelling", async () => {
  const [link, target, other] = ['link', 'Target.Lock', 'TARGET.lock'].map((name) =>
    join('/run/mounts/casefold/folded', name),
  );
  writeFileSync(target, '');
  symlinkSync(target, link);
  await withLock(link, async () => {
    unlinkSync(target);
    assert.equal(await tryLock(other), null);
  });
});

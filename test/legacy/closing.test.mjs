// A removed directory's last close is left to a thread, which the disk may keep waiting.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { actor } from '../support/actors.mjs';
import { afterTest } from '../support/clean-up.mjs';
import { scratch } from '../support/files.mjs';
import { root } from '../support/paths.mjs';
import { unlessInstalled, unlessProc } from '../support/skips.mjs';
import { until } from '../support/until.mjs';

const skip = unlessProc || unlessInstalled('cc');

async function lockEach({ withLock, withLockSync }, { say, heard }, folder, rounds, isSync) {
  for (let round = 0; round < rounds; round++) {
    await (isSync ? withLockSync : withLock)(`${folder}/${round}`, () => {}, { legacyMkdir: true });
  }
  say('done');
  await heard();
}

function targetOf(link) {
  try {
    return readlinkSync(link);
  } catch (error) {
    if (error.code !== 'ENOENT') throw error;
    return '';
  }
}

/** Has another process take and release some locks, while its threads can close none of them. */
async function lockOnStuckDisk(t, rounds, isSync) {
  const folder = scratch(t);
  const library = join(folder, 'stuck-disk.so');
  execFileSync('cc', ['-shared', '-fPIC', '-o', library, join(root, 'test/legacy/stuck-disk.c')]);
  const other = actor(t, lockEach, [folder, rounds, isSync], {
    env: { ...process.env, LD_PRELOAD: library },
    stdio: ['pipe', 'pipe', 'inherit', 'pipe'],
  });
  const disk = other.child.stdio[3];
  afterTest(t, () => disk.destroy());
  assert.equal(await other.line(), 'done');
  const descriptors = `/proc/${other.pid}/fd`;
  return {
    allowOneClose: () => disk.write('.'),
    async assertEndsCleanly() {
      other.say();
      assert.deepEqual(await other.ended, { code: 0, signal: null });
    },
    /** The rounds whose directory is still open, oldest first. */
    openRounds: () =>
      readdirSync(descriptors)
        .flatMap((fd) => /\/(\d+) \(deleted\)$/.exec(targetOf(join(descriptors, fd)))?.[1] ?? [])
        .map(Number)
        .sort((a, b) => a - b),
  };
}

test(
  'on a stuck disk a loop leaves few directories open, and closes the oldest first',
  { skip },
  async (t) => {
    const { allowOneClose, assertEndsCleanly, openRounds } = await lockOnStuckDisk(t, 30, false);
    const open = openRounds();
    // Three are queued, and one more is with the thread if that has begun.
    assert.ok(open.length === 3 || open.length === 4, `rounds [${open}] are open`);
    while (open.length > 0) {
      allowOneClose();
      await until(() => openRounds().length < open.length);
      open.shift();
      assert.deepEqual(openRounds(), open);
    }
    await assertEndsCleanly();
  },
);

test('a sync call outside a loop leaves no directory open', { skip }, async (t) => {
  const { assertEndsCleanly, openRounds } = await lockOnStuckDisk(t, 3, true);
  assert.deepEqual(openRounds(), []);
  await assertEndsCleanly();
});

// A removed directory's last close is left to a thread, which the disk may keep waiting.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { outcome } from '../support/actors.mjs';
import { lockPath } from '../support/files.mjs';
import { unlessStrace } from '../support/skips.mjs';

const skip = unlessStrace;
/** Each thread's first close stalls. The main thread has its own behind it before the test starts. */
const STALLED = 'strace -f -o /dev/null -e trace=close -e inject=close:delay_enter=500ms:when=1';

/** How many removed directories are open after each of some locks. It ends once none is. */
async function countOpen({ withLock, withLockSync }, { require }, path, rounds, isSync) {
  const fs = require('node:fs');
  const isRemoved = (fd) => {
    try {
      return fs.readlinkSync(`/proc/self/fd/${fd}`) === `${path} (deleted)`;
    } catch {
      return false;
    }
  };
  const count = () => fs.readdirSync('/proc/self/fd').filter(isRemoved).length;
  const counts = [];
  while (counts.length < rounds) {
    await (isSync ? withLockSync : withLock)(path, () => {}, { legacyMkdir: true });
    counts.push(count());
  }
  while (count() > 0) await require('node:timers/promises').setTimeout(10);
  return counts;
}

const countsOf = (t, ...args) =>
  outcome(t, countOpen, [lockPath(t), ...args], { through: STALLED.split(' ') });

test(
  'a loop leaves few directories open on a slow disk, and none for good',
  { skip },
  async (t) => {
    const most = Math.max(...(await countsOf(t, 30, false)));
    assert.ok(most >= 1 && most <= 4, `${most} were open at once`);
  },
);

test('a sync call outside a loop leaves none open', { skip }, async (t) => {
  assert.deepEqual(await countsOf(t, 3, true), [0, 0, 0]);
});

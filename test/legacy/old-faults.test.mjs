// A shell mkdir lock has two faults: two runs that clear a stale directory together both enter, and
// a robbed holder removes its successor's directory. kernlock's holders have neither.
import assert from 'node:assert/strict';
import { existsSync, rmSync } from 'node:fs';
import { test } from 'node:test';
import { lock } from 'kernlock';
import { actor } from '../support/actors.mjs';
import { ageOf, beside, HOUR, lockPath, makeOld } from '../support/files.mjs';
import { BRIDGE, canEnter, crashHolder, oldDirectory, php, shell } from '../support/legacy.mjs';
import { holder } from '../support/locks.mjs';
import { deadPid } from '../support/processes.mjs';
import { unlessPhp, unlessPosix } from '../support/skips.mjs';
import { setTimeout as sleep } from 'node:timers/promises';

const skip = unlessPosix;
const STALE = { staleMs: 3 * HOUR };

test("of many that find one dead holder's directory, exactly one enters", async (t) => {
  const path = lockPath(t);
  const rivals = Array.from({ length: 5 }, () =>
    actor(
      t,
      async ({ tryLockSync }, { say, heard }, path, legacyMkdir) => {
        for (say('ready'); await heard(); say('ready')) {
          const held = tryLockSync(path, { legacyMkdir });
          say(held ? 'held' : 'busy');
          await heard();
          held?.release();
        }
      },
      [path, STALE],
    ),
  );
  const tellAll = () => {
    for (const rival of rivals) rival.say('go');
    return Promise.all(rivals.map((rival) => rival.line()));
  };
  await Promise.all(rivals.map((rival) => rival.line()));

  const pid = `${deadPid()}`;
  const deaths = [
    () => crashHolder(t, path),
    ...Array(25).fill(() => oldDirectory(path, { age: 4 * HOUR })),
    ...Array(25).fill(() => oldDirectory(path, { pid })),
  ];
  for (const die of deaths) {
    await die();
    assert.deepEqual(
      (await tellAll()).filter((word) => word !== 'busy'),
      ['held'],
    );
    await tellAll();
    assert.deepEqual(beside(path), []);
  }
});

test('a paused holder is not robbed, whatever its directory says', { skip }, async (t) => {
  const path = lockPath(t);
  const slow = await holder(t, path, BRIDGE);
  slow.child.kill('SIGSTOP');
  rmSync(`${path}/pid`);
  makeOld(path, 4 * HOUR);
  assert.equal(await canEnter(path, STALE), false);
  rmSync(path, { recursive: true });
  rmSync(`${path}.kernlock`);
  assert.equal(await canEnter(path, STALE), false);
  slow.child.kill('SIGCONT');
  await slow.release();
  assert.equal(await canEnter(path), true);
});

for (const [kind, old, skipKind] of [
  ['PHP', php, unlessPhp],
  ['shell', shell, skip],
]) {
  test(
    `a holder robbed by ${kind} code leaves the new directory alone`,
    { skip: skipKind },
    async (t) => {
      const path = lockPath(t);
      const held = await lock(path, BRIDGE);
      rmSync(path, { recursive: true });
      const robber = await old(t, path);
      assert.equal(robber.said, 'held');
      makeOld(path, HOUR);
      // Long enough for a refresh, which must not reach the new directory.
      await sleep(300);
      await held.release();
      assert.ok(ageOf(path) > HOUR / 2);
      assert.equal(existsSync(`${path}/pid`), old === php);
      assert.deepEqual(beside(path), ['job.lock']);
    },
  );
}

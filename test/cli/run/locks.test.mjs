// kernlock run: several files, slots, a bounded queue, and the lock file's life.
import assert from 'node:assert/strict';
import { readdirSync, statSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { lock } from 'kernlock';
import { cli, KERNLOCK, logLines, runningJob } from '../../support/command.mjs';
import { lockPath, scratch } from '../../support/files.mjs';
import { isFree } from '../../support/locks.mjs';
import { started } from '../../support/processes.mjs';
import { unlessPosix } from '../../support/skips.mjs';

const suite = { skip: unlessPosix, concurrency: 4 };
const run = (...args) => cli(['run', ...args]);

describe('several files', suite, () => {
  test('all stay with the job when its wrapper is killed', async (t) => {
    const files = [lockPath(t), lockPath(t)];
    await (await runningJob(t, files, ['sh', '-c', 'echo $$; exec sleep 60'])).kill();
    assert.deepEqual(await Promise.all(files.map((file) => isFree(file))), [false, false]);
  });

  test('are skipped if one is busy, and all are logged', async (t) => {
    const [a, b] = [lockPath(t), lockPath(t)];
    await runningJob(t, [b]);
    const { code } = await run(a, '--no-wait', b, '--log', `${a}.log`, '--', 'true');
    assert.deepEqual([code, logLines(`${a}.log`)[0].lock], [75, [a, b]]);
  });

  test("are each known to the job as its wrapper's", async (t) => {
    const files = [lockPath(t), lockPath(t)];
    for (const file of files) {
      const { stderr } = await run(...files, '--', ...KERNLOCK, 'run', file, '--', 'true');
      assert.match(stderr, /EDEADLK.*KERNLOCK_HELD unset/);
    }
  });
});

describe('--slots', suite, () => {
  test('gives each job its own, and a waiter the one that frees', async (t) => {
    const path = lockPath(t);
    const options = ['--slots', '2', '--log', `${path}.log`, path];
    await runningJob(t, options);
    const second = await runningJob(t, options);
    const third = started(t, [...KERNLOCK, 'run', ...options, '--', 'printenv', 'KERNLOCK_SLOT']);
    assert.match(await third.errorLine(), /waiting/);
    await second.finish();
    assert.equal(await third.line(), '1');
    await third.ended;
    assert.deepEqual(
      logLines(`${path}.log`).map(({ slot }) => slot),
      [1, 1],
    );
  });
});

describe('--max-waiters', suite, () => {
  const trigger = (t, path) =>
    started(t, [...KERNLOCK, 'run', '--max-waiters', '1', path, '--', 'echo', 'ran']);

  test('turns a burst into one run after the present one, by any spelling', async (t) => {
    const path = lockPath(t);
    const link = lockPath(t);
    symlinkSync(path, link);
    const first = await runningJob(t, ['--max-waiters', '1', path]);
    const burst = [path, link, path, link].map((name) => trigger(t, name));
    const said = await Promise.all(burst.map((each) => each.errorLine()));
    assert.equal(
      said.filter((line) => /skipped.*already waits/.test(line)).length,
      3,
      String(said),
    );
    await first.finish();
    const codes = await Promise.all(burst.map(async ({ ended }) => (await ended).code));
    assert.deepEqual(
      codes.toSorted((a, b) => a - b),
      [0, 75, 75, 75],
    );
    assert.deepEqual(
      readdirSync(dirname(path)).filter((name) => name.includes('waiter')),
      [],
    );
  });

  test("frees a waiter's place when it is killed, and when its job starts", async (t) => {
    const path = lockPath(t);
    const held = await lock(path);
    const killed = trigger(t, path);
    assert.match(await killed.errorLine(), /waiting/);
    const listed = JSON.parse((await cli(['list', '--json', dirname(path)])).stdout);
    assert.deepEqual(
      listed.map((each) => each.path),
      [path],
    );
    await killed.kill();
    const next = started(t, [
      ...KERNLOCK,
      'run',
      '--max-waiters=1',
      path,
      '--',
      'sh',
      '-c',
      'echo in; read x',
    ]);
    assert.match(await next.errorLine(), /waiting/);
    await held.release();
    assert.equal(await next.line(), 'in');
    assert.match(await trigger(t, path).errorLine(), /waiting/);
  });
});

describe('the lock file', suite, () => {
  test('gets its folder and its mode, and can be removed', async (t) => {
    const path = join(scratch(t), 'a/b/job.lock');
    assert.equal((await run('--create-folder', '--mode', '666', path, '--', 'true')).code, 0);
    assert.equal(statSync(path).mode & 0o777, 0o666);
    assert.equal((await run('--remove', path, '--', 'test', '-e', path)).code, 0);
    assert.deepEqual(readdirSync(dirname(path)), []);
  });

  test("that can't be locked is logged with the error's code", async (t) => {
    const log = lockPath(t);
    await run('--log', log, join(scratch(t), 'none/job.lock'), '--', 'true');
    assert.deepEqual(
      logLines(log).map(({ status, error }) => [status, error]),
      [['failed', 'ENOENT']],
    );
  });
});

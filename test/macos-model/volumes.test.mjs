// The product on the folders that only the model has: a share, and one that macOS protects.
import assert from 'node:assert/strict';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { inspect, lock } from 'kernlock';
import { cli, runningJob } from '../support/command.mjs';
import { scratch } from '../support/files.mjs';
import { holder, isFree, pendingLock } from '../support/locks.mjs';
import { isRunning } from '../support/processes.mjs';
import { until } from '../support/until.mjs';
import { NO_RANGES_FOLDER, PROTECTED_FOLDER } from './build.mjs';

const isModel = process.execPath.includes('/macos-model/');
const suite = { skip: !isModel && 'needs the macOS model', concurrency: 4 };

function lockIn(t, name) {
  const folder = join(scratch(t), name);
  mkdirSync(folder);
  return join(folder, 'job.lock');
}

describe('on a share that refuses range locks', suite, () => {
  for (const shared of [false, true]) {
    test(`a ${shared ? 'reader' : 'writer'} waits for a writer, and then enters`, async (t) => {
      const path = lockIn(t, NO_RANGES_FOLDER);
      const other = await holder(t, path);
      const { granted } = await pendingLock(path, { shared });
      await other.release();
      const held = await granted;
      assert.equal(await isFree(path), false);
      await held.release();
    });
  }

  test('a live job is not said to have died, even once its wrapper has', async (t) => {
    const path = lockIn(t, NO_RANGES_FOLDER);
    const wrapper = await runningJob(
      t,
      ['--label', 'sync', path],
      ['sh', '-c', 'echo $$; exec sleep 600'],
    );
    const assertLive = async () => {
      const { locked, holders, abandoned } = await inspect(path);
      assert.deepEqual(
        [locked, holders.map(({ label }) => label), abandoned],
        [true, ['sync'], undefined],
      );
      for (const args of [
        ['status', path],
        ['list', join(path, '..')],
        ['run', '--no-wait', path, '--', 'true'],
      ]) {
        const { stdout, stderr } = await cli(args);
        assert.match(stdout + stderr, /sync/);
        assert.doesNotMatch(stdout + stderr, /died|abandoned/);
      }
    };
    await assertLive();
    await wrapper.kill();
    await assertLive();

    process.kill(wrapper.job, 'SIGKILL');
    await until(() => !isRunning(wrapper.job));
    const next = await lock(path, { label: 'next' });
    assert.equal(next.abandoned.label, 'sync');
    await next.release();
  });
});

describe('in a folder that macOS protects', suite, () => {
  test('the library names Full Disk Access', async (t) => {
    const refusal = { code: 'EPERM', message: /Full Disk Access/ };
    await assert.rejects(lock(lockIn(t, PROTECTED_FOLDER)), refusal);
  });

  for (const [form, ...job] of [
    ['run', '--', 'true'],
    ['flock', 'true'],
    ['lockf', 'true'],
    ['status'],
  ]) {
    test(`kernlock ${form} names Full Disk Access`, async (t) => {
      const { code, stderr } = await cli([form, lockIn(t, PROTECTED_FOLDER), ...job]);
      assert.match(stderr, /Full Disk Access/);
      assert.notEqual(code, 0);
    });
  }
});

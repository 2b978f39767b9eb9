// What a program does to its clock, its modules and its runtime breaks no guarantee.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { lockSync } from 'kernlock';
import { actor, outcome, reporting, reportOf } from '../support/actors.mjs';
import { times } from '../support/callbacks.mjs';
import { lockPath, scratch } from '../support/files.mjs';
import { holder } from '../support/locks.mjs';
import { root } from '../support/paths.mjs';
import { unlessProc } from '../support/skips.mjs';
import { until } from '../support/until.mjs';

test('a jump of the clock neither ends nor stretches a wait', async (t) => {
  const path = lockPath(t);
  await holder(t, path);
  const body = async ({ lock }, _, path) => {
    const seen = [];
    for (const jump of [1e9, -1e9]) {
      const startedAt = process.hrtime.bigint();
      const [date, monotonic] = [Date.now(), performance.now()];
      const onWait = () => {
        Date.now = () => date + jump;
        performance.now = () => monotonic + jump;
      };
      const { code } = await lock(path, { timeout: 40, onWait }).catch((error) => error);
      seen.push(code, process.hrtime.bigint() - startedAt >= 40_000_000n);
    }
    return seen;
  };
  assert.deepEqual(await outcome(t, body, [path]), ['ELOCKED', true, 'ELOCKED', true]);
});

const quietly = { execArgv: ['--no-warnings'] };

test('locks are granted under fake timers, and after them', async (t) => {
  const body = async ({ withLock }, { require }, path) => {
    const { timers } = require('node:test').mock;
    const work = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    timers.enable();
    for (let round = 0; round < 20; round++) await withLock(path, work);
    timers.reset();
    for (let round = 0; round < 20; round++) await withLock(path, work);
    return 'ran';
  };
  assert.equal(await outcome(t, body, [lockPath(t)], quietly), 'ran');
});

test('a timeout runs on real time under fake timers', async (t) => {
  const path = lockPath(t);
  await holder(t, path);
  const body = ({ lock }, { require }, path) => {
    setTimeout(() => process.exit(1), 10_000).unref();
    require('node:test').mock.timers.enable();
    return lock(path, 20).catch(({ code }) => code);
  };
  assert.equal(await outcome(t, body, [path], quietly), 'ELOCKED');
});

for (const call of ['lock', 'flock'])
  test(
    `a waiter in ${call} that is paused past its deadline gets a lock that has become free`,
    { skip: unlessProc },
    async (t) => {
      const body = ({ lock, flock }, { require }, path, call) => {
        setTimeout(() => {
          // On waking, the timer should get ahead of the thread that waits.
          for (const id of require('node:fs').readdirSync('/proc/self/task').map(Number)) {
            if (id !== process.pid) require('node:os').setPriority(id, 19);
          }
          process.kill(process.pid, 'SIGSTOP');
        }, 100);
        const granted =
          call === 'lock'
            ? lock(path, 200)
            : flock(require('node:fs').openSync(path), 'exclusive', 200);
        return granted.then(
          () => 'ran',
          ({ code }) => code,
        );
      };
      const pauseAndFree = async () => {
        const held = lockSync(lockPath(t));
        const other = actor(t, reporting(body), [held.path, call]);
        await until(() => /State:\s+T/.test(readFileSync(`/proc/${other.pid}/status`, 'utf8')));
        await delay(200);
        held.release();
        other.child.kill('SIGCONT');
        return reportOf(other);
      };
      assert.deepEqual(
        await Promise.all(times(8, pauseAndFree)),
        times(8, () => 'ran'),
      );
    },
  );

test('a body runs in the async context of its own call', async (t) => {
  const body = ({ withLock }, { require }, path) => {
    const storage = new (require('node:async_hooks').AsyncLocalStorage)();
    return Promise.all(
      [1, 2, 3].map((id) => storage.run(id, withLock, path, () => storage.getStore())),
    );
  };
  assert.deepEqual(await outcome(t, body, [lockPath(t)]), [1, 2, 3]);
});

test('when the library is loaded again, both copies work and take turns', async (t) => {
  const body = async (first, { require }, path) => {
    setTimeout(() => process.exit(1), 10_000).unref();
    for (const name in require.cache) if (name.endsWith('.js')) delete require.cache[name];
    const second = require('kernlock');
    const order = [];
    for (const [one, other] of [
      [first, second],
      [second, first],
    ]) {
      const held = await one.lock(path);
      const onWait = () => setTimeout(() => (order.push('released'), held.release()), 10);
      await other.withLock(path, () => order.push('entered'), { onWait });
    }
    return [first !== second, order];
  };
  const turns = ['released', 'entered'];
  assert.deepEqual(await outcome(t, body, [lockPath(t)]), [true, [...turns, ...turns]]);
});

test('the library loads while a test has stubbed fs.existsSync', () => {
  const script =
    'require("node:fs").existsSync = () => false; require("./dist/index.js").inspectSync(process.cwd() + "/package.json")';
  assert.equal(spawnSync(process.execPath, ['-e', script], { cwd: root }).status, 0);
});

test('a nested call is EDEADLK under frozen intrinsics', async (t) => {
  const body = ({ withLock }, _, path) =>
    withLock(path, () => withLock(path, () => 'ran')).catch(String);
  const execArgv = ['--frozen-intrinsics', '--no-warnings'];
  assert.match(await outcome(t, body, [lockPath(t)], { execArgv }), /EDEADLK/);
});

const flags = process.allowedNodeEnvironmentFlags;
const permissionModel = {
  skip: !flags.has('--allow-addons') && 'needs a Node with --allow-addons',
};
const restricted = [
  flags.has('--permission') ? '--permission' : '--experimental-permission',
  '--no-warnings',
  '--allow-addons',
  `--allow-fs-read=${root}*`,
];

test(
  'under the permission model the library loads, or names the flag that it lacks',
  permissionModel,
  () => {
    const load = (words) =>
      spawnSync(
        process.execPath,
        [...words, '-e', 'require("./dist/index.js").inspectSync(process.cwd() + "/package.json")'],
        { cwd: root },
      );
    assert.equal(load(restricted).status, 0);
    const { stderr } = load(restricted.filter((word) => word !== '--allow-addons'));
    assert.match(String(stderr), /pass --allow-addons/);
  },
);

test('the permission model decides where a lock may be', permissionModel, async (t) => {
  const [allowed, forbidden] = [scratch(t), scratch(t)];
  const execArgv = [...restricted, `--allow-fs-read=${allowed}/*`, `--allow-fs-write=${allowed}/*`];
  const body = ({ withLock }, _, paths) =>
    Promise.all(paths.map((path) => withLock(path, () => 'ran').catch(({ code }) => code)));
  const paths = [
    `${allowed}/a`,
    'relative',
    `${forbidden}/a`,
    `${allowed}/../${basename(forbidden)}/b`,
  ];
  const results = await outcome(t, body, [paths], { execArgv, cwd: allowed });
  assert.deepEqual(results, ['ran', 'ran', 'ERR_ACCESS_DENIED', 'ERR_ACCESS_DENIED']);
  assert.deepEqual(readdirSync(forbidden), []);
});

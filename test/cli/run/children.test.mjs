// kernlock run: what the job inherits, what it leaves behind, and runs inside runs.
import assert from 'node:assert/strict';
import { rmSync, symlinkSync } from 'node:fs';
import { describe, test } from 'node:test';
import { inspect, lock } from 'kernlock';
import { cli, KERNLOCK, logLines, runningJob, wrapping } from '../../support/command.mjs';
import { lockPath } from '../../support/files.mjs';
import { isFree } from '../../support/locks.mjs';
import { root } from '../../support/paths.mjs';
import { isRunning, nextPid, SETSID, stateOf } from '../../support/processes.mjs';
import { unlessPosix } from '../../support/skips.mjs';
import { until } from '../../support/until.mjs';

const suite = { skip: unlessPosix, concurrency: 4 };
const setsid = SETSID.map((word) => `'${word}'`).join(' ');
const shell = (script, ...args) => ['sh', '-c', script, 'sh', ...args];

/** A job that leaves a "browser" in a session of its own, with no parent. It says both pids. */
const leavingBrowser = (onTerm) =>
  shell(
    `echo $$; (${setsid} sh -c 'trap "${onTerm}" TERM; echo $$; while :; do sleep 0.05; done' &); read line; exit 5`,
  );

describe('the job inherits the lock', suite, () => {
  test('killing the wrapper and deleting the file admits nobody until the job ends', async (t) => {
    const path = lockPath(t);
    const wrapper = await runningJob(
      t,
      ['--label', 'orphan', path],
      shell('echo $$; exec sleep 60'),
    );
    await until(async () => (await inspect(path)).holders[0].pid === wrapper.job);
    await wrapper.kill();
    assert.equal(await isFree(path), false);
    rmSync(path);
    assert.equal(await isFree(path), false);
    const { holders, abandoned } = await inspect(path);
    assert.deepEqual([holders.map(({ pid }) => pid), abandoned], [[wrapper.job], undefined]);

    const next = await lock(path, {
      label: 'next',
      onWait: () => process.kill(wrapper.job, 'SIGKILL'),
    });
    assert.equal(next.abandoned.label, 'orphan');
    await next.release();
  });

  test("a script's own use of descriptors 3 to 9 does not drop it", async (t) => {
    const path = lockPath(t);
    const job = shell('exec 3>&1 4>&1 5>&1 6>&1 7>&1 8>&1 9>&1; echo $$; exec sleep 60');
    await (await runningJob(t, [path], job)).kill();
    assert.equal(await isFree(path), false);
  });

  test('a daemon that the job leaves keeps nothing', async (t) => {
    const path = lockPath(t);
    const wrapper = await runningJob(t, [path], shell('sleep 60 & echo $!'));
    await wrapper.ended;
    assert.ok(isRunning(wrapper.job));
    assert.deepEqual(await inspect(path), { locked: false, shared: false, holders: [] });
    rmSync(path);
    assert.ok(await isFree(path));
  });
});

describe('--kill-leftovers', suite, () => {
  test("lets a filter finish the job's output", async (t) => {
    const path = lockPath(t);
    const job = shell('seq 50 | (sleep 0.3; cat) &');
    const { stdout, stderr } = await cli([
      'run',
      '--kill-leftovers',
      '--log',
      `${path}.log`,
      path,
      '--',
      ...job,
    ]);
    assert.deepEqual(
      [stdout.split('\n').length, stderr, logLines(`${path}.log`)[0].killed],
      [51, '', undefined],
    );
  });

  test('says what it ended, and logs how many', async (t) => {
    const path = lockPath(t);
    const job = shell('sleep 600 & sleep 600 & echo $!');
    const { stdout, stderr } = await cli([
      'run',
      '--kill-leftovers',
      '--log',
      `${path}.log`,
      path,
      '--',
      ...job,
    ]);
    assert.ok(stderr.includes(`'sleep' (pid ${stdout.trim()})`), stderr);
    const [{ status, killed }] = logLines(`${path}.log`);
    assert.deepEqual([status, killed], ['ok', 2]);
  });

  test('frees the lock only once the browser has ended', async (t) => {
    const path = lockPath(t);
    const wrapper = await runningJob(
      t,
      ['--kill-leftovers', '--kill-after', '1h', path],
      leavingBrowser('echo saving'),
    );
    const browser = await nextPid(t, wrapper);
    wrapper.say();
    assert.equal(await wrapper.line(), 'saving');
    assert.equal(await isFree(path), false);
    process.kill(browser, 'SIGKILL');
    assert.equal((await wrapper.ended).code, 5);
    assert.ok(await isFree(path));
  });

  test("kills a browser that ignores TERM, and keeps the job's exit code", async (t) => {
    const path = lockPath(t);
    const wrapper = await runningJob(
      t,
      ['--kill-leftovers', '--kill-after', '50ms', path],
      leavingBrowser(''),
    );
    const browser = await nextPid(t, wrapper);
    const next = await lock(path, { onWait: () => wrapper.say() });
    assert.equal(isRunning(browser), false);
    await next.release();
    assert.equal((await wrapper.ended).code, 5);
  });

  test('spares a child that the wrapper had before the job, such as a tee', async (t) => {
    const words = [...KERNLOCK, 'run', '--kill-leftovers', lockPath(t), '--', 'true'];
    const wrapper = await wrapping(t, shell('sleep 60 & echo $!; exec "$@"', ...words));
    assert.equal((await wrapper.ended).code, 0);
    assert.ok(isRunning(wrapper.job));
  });

  test('collects orphans that end while the job runs', async (t) => {
    const wrapper = await runningJob(
      t,
      ['--kill-leftovers', lockPath(t)],
      shell('(sleep 60 & echo $!); read line'),
    );
    process.kill(wrapper.job, 'SIGKILL');
    await until(() => stateOf(wrapper.job) === '');
  });
});

describe('--max-runtime', suite, () => {
  test('ends the job and its children with 124, and logs timed_out', async (t) => {
    const path = lockPath(t);
    const options = ['--max-runtime', '100ms', '--kill-after', '1h', '--log', `${path}.log`];
    // The pipes close only when the child has ended too.
    const { code, stderr } = await cli([
      'run',
      ...options,
      path,
      '--',
      ...shell('sleep 600 & wait'),
    ]);
    assert.equal(code, 124);
    assert.match(stderr, /'sh' has reached --max-runtime/);
    assert.equal(logLines(`${path}.log`)[0].status, 'timed_out');
  });

  test('kills a job and a browser that ignore TERM', async (t) => {
    const job = shell(`trap "" TERM; (${setsid} sleep 600 &); sleep 600`);
    const options = ['--max-runtime', '200ms', '--kill-after', '50ms'];
    assert.equal((await cli(['run', ...options, lockPath(t), '--', ...job])).code, 124);
  });

  test('lets a paused job see its TERM', async (t) => {
    const options = ['--max-runtime', '200ms', '--kill-after', '1h'];
    assert.equal(
      (await cli(['run', ...options, lockPath(t), '--', ...shell('kill -STOP $$')])).code,
      124,
    );
  });

  test('of more than 25 days neither fires nor delays the exit', async (t) => {
    const { code, stderr } = await cli([
      'run',
      '--max-runtime',
      '1000h',
      lockPath(t),
      '--',
      'sleep',
      '0.05',
    ]);
    assert.deepEqual([code, stderr], [0, '']);
  });
});

describe('a job that asks for the lock of its own wrapper', suite, () => {
  const inner = (...args) => [...KERNLOCK, 'run', ...args];

  for (const options of [[], ['--no-wait', '--skip-code', '0'], ['--shared']]) {
    test(`gets EDEADLK and 73 with [${options.join(' ')}], by any spelling`, async (t) => {
      const path = lockPath(t);
      symlinkSync(path, `${path}.link`);
      const { code, stderr } = await cli([
        'run',
        path,
        '--',
        ...inner(...options, `${path}.link`, '--', 'true'),
      ]);
      assert.equal(code, 73);
      assert.match(stderr, /EDEADLK/);
    });
  }

  test('gets it from the library, through a second wrapper, after deleting the file', async (t) => {
    const path = lockPath(t);
    const script = `fs.rmSync(process.argv[1]);
      require('kernlock').tryLock(process.argv[1]).catch((error) => console.log(error.code))`;
    const job = inner(`${path}2`, '--', process.execPath, '-e', script, path);
    assert.equal((await cli(['run', path, '--', ...job], { cwd: root })).stdout, 'EDEADLK\n');
  });

  test('may read beside a reading wrapper, but not write', async (t) => {
    const path = lockPath(t);
    const job = shell('"$@" --shared -- echo read; "$@" -- echo wrote', ...inner(path));
    const { code, stdout } = await cli(['run', '--shared', path, '--', ...job]);
    assert.deepEqual([code, stdout], [73, 'read\n']);
  });

  test('is an ordinary caller once that run is over', async (t) => {
    const path = lockPath(t);
    const { stdout } = await cli(['run', path, '--', ...shell('printf %s "$KERNLOCK_HELD"')]);
    assert.notEqual(stdout, '');
    const tryWith = async (KERNLOCK_HELD) =>
      (
        await cli(['run', '--no-wait', path, '--', 'true'], {
          env: { ...process.env, KERNLOCK_HELD },
        })
      ).code;
    assert.equal(await tryWith(stdout), 0);
    await runningJob(t, [path]);
    assert.deepEqual(await Promise.all([stdout, '{', '[null,7]'].map(tryWith)), [75, 75, 75]);
  });
});

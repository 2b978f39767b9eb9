// kernlock run: signals and the terminal.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { inspect, lock } from 'kernlock';
import { afterTest } from '../../support/clean-up.mjs';
import { cli, KERNLOCK, logLines, runningJob } from '../../support/command.mjs';
import { lockPath, recordsOf } from '../../support/files.mjs';
import { isFree } from '../../support/locks.mjs';
import { root } from '../../support/paths.mjs';
import { isRunning, SETSID, started } from '../../support/processes.mjs';
import { unlessInstalled, unlessPosix } from '../../support/skips.mjs';
import { until } from '../../support/until.mjs';

const onTerminal = (words) => ['python3', join(root, 'test/fixtures/terminal.py'), ...words];
const asShellSees = ({ code, signal }) => code ?? 128 + constants.signals[signal];

/** Starts a job that counts signals, and gives the ones it got after `send`. */
async function signalsAfter(t, send, { wrap = (words) => words, through = [], options = [] } = {}) {
  const path = lockPath(t);
  const notes = `${path}.signals`;
  writeFileSync(notes, '');
  const counter = [
    ...through,
    process.execPath,
    join(root, 'test/fixtures/signal-counter.cjs'),
    notes,
  ];
  const running = started(t, wrap([...KERNLOCK, 'run', ...options, path, '--', ...counter]), {
    detached: true,
  });
  const [job, wrapper] = (await running.line()).split(' ').map(Number);
  afterTest(t, () => isRunning(job) && process.kill(job, 'SIGKILL'));
  const noted = () => readFileSync(notes, 'utf8').split('\n').slice(0, -1);

  // Until the record names the job, the wrapper is still starting up.
  await until(async () => (await inspect(path)).holders[0]?.pid === job);
  await send({ wrapper, keyboard: running.child.stdin, noted });
  await until(() => noted().length > 0);
  assert.equal(await isFree(path), false, 'the lock lasts as long as the job');
  process.kill(wrapper, 'SIGUSR2');
  assert.equal((await running.ended).code, 0);
  return noted();
}

describe('a signal reaches the job once', { skip: unlessPosix, concurrency: 4 }, () => {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1']) {
    test(`${signal} to the wrapper`, async (t) => {
      assert.deepEqual(await signalsAfter(t, ({ wrapper }) => process.kill(wrapper, signal)), [
        signal,
      ]);
    });
  }

  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    test(`${signal} to the process group`, async (t) => {
      assert.deepEqual(await signalsAfter(t, ({ wrapper }) => process.kill(-wrapper, signal)), [
        signal,
      ]);
    });
  }

  test('to the group, when the job has left it', async (t) => {
    const send = ({ wrapper }) => process.kill(-wrapper, 'SIGTERM');
    assert.deepEqual(await signalsAfter(t, send, { through: SETSID }), ['SIGTERM']);
  });

  test('to the group, and then to the wrapper', async (t) => {
    const send = async ({ wrapper, noted }) => {
      process.kill(-wrapper, 'SIGINT');
      await until(() => noted().length === 1);
      process.kill(wrapper, 'SIGTERM');
      await until(() => noted().includes('SIGTERM'));
    };
    const options = ['--max-runtime', '1h', '--kill-leftovers'];
    assert.deepEqual(await signalsAfter(t, send, { options }), ['SIGINT', 'SIGTERM']);
  });
});

describe(
  'on a terminal',
  { skip: unlessPosix || unlessInstalled('python3'), concurrency: 4 },
  () => {
    for (const [name, send, signal] of [
      ['Ctrl-C', ({ keyboard }) => keyboard.write('\x03'), 'SIGINT'],
      ['Ctrl-\\', ({ keyboard }) => keyboard.write('\x1c'), 'SIGQUIT'],
      ['a hang-up', ({ keyboard }) => keyboard.end(), 'SIGHUP'],
      ['INT to the wrapper alone', ({ wrapper }) => process.kill(wrapper, 'SIGINT'), 'SIGINT'],
      ['TERM to the group', ({ wrapper }) => process.kill(-wrapper, 'SIGTERM'), 'SIGTERM'],
    ]) {
      test(`${name} reaches the job once`, async (t) => {
        assert.deepEqual(await signalsAfter(t, send, { wrap: onTerminal }), [signal]);
      });
    }

    test('the job can read its terminal', async (t) => {
      const job = [
        'sh',
        '-c',
        'test -t 0 -a -t 1 -a -t 2 && read word </dev/tty && echo "got $word"',
      ];
      const running = started(
        t,
        onTerminal([...KERNLOCK, 'run', '--max-runtime=1h', lockPath(t), '--', ...job]),
      );
      running.say('hello');
      assert.deepEqual([await running.line(), await running.line()], ['hello', 'got hello']);
    });

    test("the job's terminal settings outlast the run", async (t) => {
      const script = '"$@" -- stty -echo; stty -a | tr " " "\\n" | grep -x -e echo -e -echo';
      const running = started(
        t,
        onTerminal(['sh', '-c', script, 'sh', ...KERNLOCK, 'run', lockPath(t)]),
      );
      assert.equal(await running.line(), '-echo');
    });

    test(
      'a wait in the background counts nothing',
      { skip: unlessInstalled('bash') },
      async (t) => {
        const path = lockPath(t);
        const held = await lock(path);
        const script = 'set -m; "$@" --timeout 1.5 -- true & wait; echo over';
        const running = started(
          t,
          onTerminal(['bash', '-c', script, 'bash', ...KERNLOCK, 'run', path]),
        );
        let screen = '';
        running.child.stdout.on('data', (data) => (screen += data));
        await until(() => screen.includes('over'));
        assert.match(screen, /waiting for/);
        assert.doesNotMatch(screen, /kernlock: waited/);
        await held.release();
      },
    );

    test('a wait shows how long it has lasted, and Ctrl-C ends it', async (t) => {
      const path = lockPath(t);
      const held = await lock(path, { label: 'backup' });
      const running = started(t, onTerminal([...KERNLOCK, 'run', path, '--', 'echo', 'ran']));
      let screen = '';
      running.child.stdout.on('data', (data) => (screen += data));
      await until(() => /waiting.*backup.*\r[^\n]*\b[1-9]\d* ?s/s.test(screen));
      running.child.stdin.write('\x03');
      assert.equal((await running.ended).code, 130);
      assert.doesNotMatch(screen, /\bran\b/);
      await held.release();
    });
  },
);

describe('a run that a signal ends', { skip: unlessPosix, concurrency: 4 }, () => {
  test('exits 128 + signal, logs it and leaves no record', async (t) => {
    const path = lockPath(t);
    const wrapper = await runningJob(t, ['--log', `${path}.log`, path]);
    assert.equal(asShellSees(await wrapper.kill('SIGTERM')), 143);
    const [{ status, signal }] = logLines(`${path}.log`);
    assert.deepEqual([status, signal, recordsOf(path)], ['failed', 'SIGTERM', []]);
  });

  for (const [signal, code] of [
    ['PIPE', 141],
    ['USR1', 128 + constants.signals.SIGUSR1],
    ['KILL', 137],
  ]) {
    test(`by the job's own ${signal} is ${code}`, async (t) => {
      const result = await cli(['run', lockPath(t), '--', 'sh', '-c', `kill -${signal} $$`]);
      assert.deepEqual([asShellSees(result), result.stderr], [code, '']);
    });
  }

  test('stops the shell loop around it on Ctrl-C', { skip: unlessInstalled('bash') }, async (t) => {
    const loop = '"$@" -- sh -c "echo started; read line"; echo went on';
    const shell = started(t, ['bash', '-c', loop, 'bash', ...KERNLOCK, 'run', lockPath(t)], {
      detached: true,
    });
    assert.equal(await shell.line(), 'started');
    process.kill(-shell.pid, 'SIGINT');
    assert.equal(await shell.line(), undefined);
  });

  for (const signal of ['SIGTERM', 'SIGUSR1'])
    test(`by ${signal} while it waits never starts the job`, async (t) => {
      const path = lockPath(t);
      const held = await lock(path);
      const waiter = started(t, [...KERNLOCK, 'run', path, '--', 'echo', 'ran']);
      await waiter.errorLine();
      assert.equal((await waiter.kill(signal)).signal, signal);
      await held.release();
      assert.equal(await waiter.line(), undefined);
    });
});

// kernlock lockf against FreeBSD's manual for lockf(1).
import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { lock } from 'kernlock';
import { afterTest } from '../support/clean-up.mjs';
import { cli, KERNLOCK, PATIENT_JOB, wrapping } from '../support/command.mjs';
import { lockPath } from '../support/files.mjs';
import { isFree } from '../support/locks.mjs';
import { finished, isRunning } from '../support/processes.mjs';
import { project, shellIn } from '../support/project.mjs';
import { unlessPosix } from '../support/skips.mjs';
import { until } from '../support/until.mjs';

// The file `busy` is locked. Each row: script, output, exit code.
const SCENARIOS = [
  ['$LOCKF f sh -c "ls f; exit 7" -k; echo $?; test -e f', 'f\n7\n', 1],
  ['echo kept >f; $LOCKF -kw f true; cat f', 'kept\n', 0],
  [
    '$LOCKF -t 0 busy echo ran 2>&1; echo $?; ls busy',
    'lockf: busy: already locked\n75\nbusy\n',
    0,
  ],
  ['$LOCKF -st0 busy echo ran 2>&1', '', 75],
  ['$LOCKF -k f $LOCKF -s -t 0 f true', '', 75],
  ['$LOCKF -n f echo ran; echo $?; test -e f', '69\n', 1],
  [': >f; $LOCKF -n f echo ran', 'ran\n', 0],
  ['$LOCKF none/f true', '', 73],
  ['$LOCKF -w . true', '', 73],
  ['$LOCKF f no-such-program; echo $?; test -e f', '1\n', 1],
  ['$LOCKF f sh -c "kill -KILL \\$\\$"', '', 70],
  ['($LOCKF -s -t 5 9; $LOCKF -s -t 0 f true; echo $?) 9>f; ls f', '75\nf\n', 0],
  ['$LOCKF -s -t 0 9 9<busy', '', 75],
  ['exec 9>f; $LOCKF -nw /dev/fd/9 echo ran; ls f; $LOCKF -st0 f true', 'ran\nf\n', 0],
  ['exec 9>f; $LOCKF /dev/fd/9 $LOCKF -kst0 f true', '', 75],
  ['exec 9>f; $LOCKF /dev/fd/9; $LOCKF -kst0 f true', '', 75],
  ['$LOCKF --help | grep -c -e "^  -[knpsTwt] "', '7\n', 0],
  ['$LOCKF', '', 64],
  ['$LOCKF f', '', 64],
  ['$LOCKF -z f true', '', 64],
  ['$LOCKF -t soon f true', '', 64],
  ['$LOCKF -t -1 f true', '', 64],
];

const lockf = (t, ...args) => wrapping(t, [...KERNLOCK, 'lockf', ...args]);
const SLEEPER = ['sh', '-c', 'echo $$; exec sleep 60'];

describe('kernlock lockf', { skip: unlessPosix, concurrency: 4 }, () => {
  for (const [script, output, exitCode] of SCENARIOS) {
    test(script, async (t) => {
      const folder = project(t);
      const held = await lock(join(folder, 'busy'));
      afterTest(t, () => held.release());
      const { code, stdout, stderr } = await finished(
        ['sh', '-c', `LOCKF='kernlock lockf'; ${script}`],
        shellIn(folder),
      );
      assert.deepEqual([stdout, code], [output, exitCode], `${stdout} ${code} ${stderr}`);
    });
  }

  test('runs that each remove the file still go one at a time', async (t) => {
    const path = lockPath(t);
    const job = ['sh', '-c', 'mkdir "$0.in" && sleep 0.02 && rmdir "$0.in"', path];
    const results = await Promise.all(
      Array.from({ length: 6 }, () => cli(['lockf', '-t', '600', path, ...job])),
    );
    assert.deepEqual(
      results.map(({ code }) => code),
      [0, 0, 0, 0, 0, 0],
    );
    assert.equal(existsSync(path), false);
  });

  test('the command does not inherit the lock', async (t) => {
    const path = lockPath(t);
    const wrapper = await lockf(t, path, ...SLEEPER);
    assert.equal(await isFree(path), false);
    await wrapper.kill();
    assert.ok(isRunning(wrapper.job));
    assert.ok(await isFree(path));
  });

  test("-p replaces the file's contents with the command's pid", async (t) => {
    const path = lockPath(t);
    writeFileSync(path, 'a longer text than any pid');
    const wrapper = await lockf(t, '-p', path, ...PATIENT_JOB);
    await until(() => readFileSync(path, 'utf8') === `${wrapper.job}\n`);
  });

  test('TERM removes the file and ends lockf alone', async (t) => {
    const path = lockPath(t);
    const wrapper = await lockf(t, path, ...SLEEPER);
    assert.equal((await wrapper.kill('SIGTERM')).signal, 'SIGTERM');
    assert.deepEqual([existsSync(path), isRunning(wrapper.job)], [false, true]);
  });

  test('-T passes TERM on, and holds the lock until the command ends', async (t) => {
    const path = lockPath(t);
    const wrapper = await lockf(
      t,
      '-T',
      path,
      'sh',
      '-c',
      'trap "echo term; read line; exit 3" TERM; echo $$; while :; do sleep 0.02; done',
    );
    wrapper.child.kill('SIGTERM');
    assert.equal(await wrapper.line(), 'term');
    assert.equal(await isFree(path), false);
    await wrapper.finish();
    assert.equal(existsSync(path), false);
  });
});

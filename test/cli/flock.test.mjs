// One table of shell scripts, run with kernlock flock and with the machine's own flock(1).
// The expected results are those of util-linux's manual, or of its program where the manual is silent.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { flockSync, lock, lockfSync } from 'kernlock';
import { cli, KERNLOCK, PATIENT_JOB, wrapping } from '../support/command.mjs';
import { lockPath, opened } from '../support/files.mjs';
import { isFree } from '../support/locks.mjs';
import { finished, started } from '../support/processes.mjs';
import { project, shellIn } from '../support/project.mjs';
import { unlessPosix, unlessUtilLinux } from '../support/skips.mjs';
import { until } from '../support/until.mjs';

// The files `busy` and `read` are locked exclusively and shared. Each row: script, output, exit code.
const SCENARIOS = [
  ['$FLOCK f echo "a b" -n; ls f', 'a b -n\nf\n', 0],
  ['echo kept >f; $FLOCK -x f cat f', 'kept\n', 0],
  ['$FLOCK -e -- f sh -c "exit 7"', '', 7],
  ['$FLOCK f sh -c "kill -TERM \\$\\$"', '', 143],
  ['$FLOCK -- f echo --env-file=none', '--env-file=none\n', 0],
  ['$FLOCK f -c "echo a; echo b"', 'a\nb\n', 0],
  ['SHELL=/bin/echo $FLOCK f --command text', '-c text\n', 0],
  ['$FLOCK f -c "echo a" extra', '', 64],
  ['$FLOCK -c true f', '', 64],
  ['echo "echo ran" >s; chmod +x s; $FLOCK f ./s; $FLOCK -F f ./s', 'ran\nran\n', 0],
  ['$FLOCK f no-such-program', '', 69],
  ['$FLOCK f ./f', '', 69],
  ['$FLOCK none/f true', '', 66],
  ['$FLOCK . $FLOCK -w .007 . true', '', 1],
  ['$FLOCK -s . $FLOCK -s -w .007 . echo in', 'in\n', 0],
  ['$FLOCK -n busy echo ran', '', 1],
  ['$FLOCK --nb -E 0 busy echo ran', '', 0],
  ['$FLOCK -snE42 busy echo ran', '', 42],
  ['$FLOCK --wait=0 --conflict-exit-code 255 busy true', '', 255],
  ['$FLOCK --time 1e-2 busy true', '', 1],
  ['$FLOCK --nonblock -w 600 busy true', '', 1],
  ['$FLOCK -n --shared read echo ran', 'ran\n', 0],
  ['$FLOCK -n -s --exclusive read echo ran', '', 1],
  ['$FLOCK -u busy echo ran', 'ran\n', 0],
  ['$FLOCK f $FLOCK -n f true', '', 1],
  ['$FLOCK -o f $FLOCK -n f true', '', 1],
  ['$FLOCK -F f $FLOCK -n f true', '', 1],
  ['exec $FLOCK --no-fork f sh -c "test \\$\\$ = $$"', '', 0],
  ['$FLOCK -F f no-such-program', '', 69],
  ['$FLOCK -F f sh -c "yes | head -n 1" 2>&1', 'y\n', 0],
  ['$FLOCK -F -o f true', '', 64],
  ['$FLOCK f sh -c "echo five >&5" 5>&1; $FLOCK -F f sh -c "echo six >&6" 6>&1', 'five\nsix\n', 0],
  ['($FLOCK -n 9; $FLOCK -n f true; echo $?; $FLOCK -u 9; $FLOCK -n f true) 9>f', '1\n', 0],
  ['$FLOCK -w 0.01 -E 9 4 4<busy', '', 9],
  ['$FLOCK -sn 0 <read', '', 0],
  ['$FLOCK 9', '', 65],
  ['$FLOCK 77', '', 65],
  ['$FLOCK 9 echo ran; ls 9', 'ran\n9\n', 0],
  ['$FLOCK', '', 64],
  ['$FLOCK f', '', 64],
  ['$FLOCK -z f true', '', 64],
  ['$FLOCK -w soon f true', '', 64],
  ['$FLOCK -E 256 f true', '', 64],
  [
    '$FLOCK --verbose f true | sed "s/[0-9][0-9.]*/N/"',
    'flock: getting lock took N seconds\nflock: executing true\n',
    0,
  ],
  [
    '$FLOCK -n busy true 2>&1; $FLOCK --verbose -n busy true 2>&1',
    'flock: failed to get lock\n',
    1,
  ],
  ['$FLOCK --verbose -w 0.01 busy true 2>&1', 'flock: timeout while waiting to get lock\n', 1],
  ['$FLOCK -h | grep -c -e --conflict-exit-code; $FLOCK -V >/dev/null', '1\n', 0],
];

for (const [FLOCK, skip] of [
  ['kernlock flock', unlessPosix],
  ['flock', unlessUtilLinux],
]) {
  const words = FLOCK === 'flock' ? ['flock'] : [...KERNLOCK, 'flock'];

  describe(FLOCK, { skip, concurrency: 4 }, () => {
    for (const [script, output, exitCode] of SCENARIOS) {
      test(script, async (t) => {
        const folder = project(t);
        flockSync(opened(t, join(folder, 'busy')), 'exclusive');
        flockSync(opened(t, join(folder, 'read')), 'shared');
        const { code, stdout, stderr } = await finished(
          ['sh', '-c', `FLOCK='${FLOCK}'; ${script}`],
          shellIn(folder),
        );
        assert.deepEqual([stdout, code], [output, exitCode], `${stdout} ${code} ${stderr}`);
      });
    }

    test('a script can lock itself', async (t) => {
      const folder = project(t);
      const script = `#!/bin/sh\n[ "$LOCKED" ] || LOCKED=1 exec ${FLOCK} -en "$0" "$0"\nLOCKED= "$0"; echo $?\n`;
      writeFileSync(join(folder, 'once'), script, { mode: 0o755 });
      assert.equal((await finished(['./once'], shellIn(folder))).stdout, '1\n');
    });

    test('waits for the holder by default', async (t) => {
      const path = lockPath(t);
      const first = await wrapping(t, [...words, path, ...PATIENT_JOB]);
      const second = started(t, [...words, path, 'echo', 'ran']);
      assert.equal(await isFree(path), false);
      await first.finish();
      assert.equal(await second.line(), 'ran');
    });

    for (const [options, staysLocked] of [
      [[], true],
      [['-o'], false],
    ]) {
      test(`a daemon ${staysLocked ? 'keeps the lock' : 'keeps nothing with -o'}`, async (t) => {
        const path = lockPath(t);
        const wrapper = await wrapping(t, [...words, ...options, path, '-c', 'sleep 60 & echo $!']);
        await wrapper.ended;
        assert.equal(await isFree(path), !staysLocked);
        process.kill(wrapper.job, 'SIGKILL');
        await (await lock(path)).release();
      });
    }

    test('TERM ends the wrapper, and the command goes on with the lock', async (t) => {
      const path = lockPath(t);
      const wrapper = await wrapping(t, [...words, path, '-c', 'echo $$; exec sleep 60']);
      assert.equal((await wrapper.kill('SIGTERM')).signal, 'SIGTERM');
      assert.equal(await isFree(path), false);
      process.kill(wrapper.job, 'SIGKILL');
      await until(() => isFree(path));
    });
  });
}

describe(
  "kernlock flock, with newer versions' options",
  { skip: unlessPosix, concurrency: 4 },
  () => {
    for (const [options, code] of [
      ['--fcntl', 1],
      ['--start 15', 1],
      ['--start 20', 0],
      ['--length 10', 0],
      ['--start=5 --length=6 -s', 1],
      // macOS keeps flocks and ranges on one list.
      ['', process.platform === 'darwin' ? 1 : 0],
      ['--start x', 64],
      ['--start 1k', 0],
      ['--length 0.5KB', 1],
      ['--start 0x13', 1],
      ['--start 023', 1],
      ['--start 8E', 64],
    ]) {
      test(`"${options}" against bytes 10 to 19 exits ${code}`, async (t) => {
        const path = lockPath(t);
        lockfSync(opened(t, path), 'exclusive', { start: 10, length: 10 });
        const result = await cli([
          'flock',
          '-n',
          ...options.split(' ').filter(Boolean),
          path,
          'true',
        ]);
        assert.equal(result.code, code, result.stderr);
      });
    }

    for (const [script, output, exitCode] of [
      ["kernlock flock --fd 9 -c 'echo hi' 9>f", 'hi\n', 0],
      ['kernlock flock --fd 9 9>f', '', 64],
      ['kernlock flock --fcntl . true', '', 65],
      ['kernlock flock --fcntl -s . true', '', 0],
    ]) {
      test(script, async (t) => {
        const { code, stdout } = await finished(['sh', '-c', script], shellIn(project(t)));
        assert.deepEqual([stdout, code], [output, exitCode]);
      });
    }

    test('--fd locks a descriptor, then runs the command', async (t) => {
      const script = 'exec 8>f; kernlock flock --fd 8 echo ran; kernlock flock -n f true';
      const { code, stdout } = await finished(['sh', '-c', script], shellIn(project(t)));
      assert.deepEqual([stdout, code], ['ran\n', 1]);
    });
  },
);

// A pipe that nobody reads may hold up the wrapper's words, but not the lock.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { describe, test } from 'node:test';
import { KERNLOCK, runningJob, wrapping } from '../../support/command.mjs';
import { lockPath } from '../../support/files.mjs';
import { becomesFree } from '../../support/locks.mjs';
import { unlessPosix } from '../../support/skips.mjs';

function namedPipe(path) {
  execFileSync('mkfifo', [path]);
  return path;
}

describe('kernlock run beside a stalled pipe', { skip: unlessPosix, concurrency: 2 }, () => {
  test('--max-runtime ends a job that hangs on its standard error', async (t) => {
    const path = lockPath(t);
    // A byte at a time, so that the pipe has no room left for a short message.
    const job = ['sh', '-c', 'echo $$; exec dd if=/dev/zero bs=1 >&2'];
    const run = [...KERNLOCK, 'run', '--max-runtime', '2s', path, '--', ...job];
    await wrapping(t, ['sh', '-c', 'exec "$@" 2<>"$0"', namedPipe(`${path}.err`), ...run]);
    await becomesFree(path);
  });

  test('the lock is free while the log awaits its reader', async (t) => {
    const path = lockPath(t);
    const log = namedPipe(`${path}.log`);
    const ended = (await runningJob(t, ['--log', log, path])).finish();
    await becomesFree(path);
    assert.equal(JSON.parse(await readFile(log, 'utf8')).status, 'ok');
    assert.equal((await ended).code, 0);
  });
});

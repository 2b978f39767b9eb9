// On macOS a guard's mark on a folder meets a flock on it, so a lock must never mark what it locks.
import assert from 'node:assert/strict';
import { chmodSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { cli, KERNLOCK, PATIENT_JOB, wrapping } from '../support/command.mjs';
import { scratch } from '../support/files.mjs';
import { asleepOn } from '../support/kernel.mjs';
import { unlessPosix } from '../support/skips.mjs';

describe('kernlock flock on a folder', { skip: unlessPosix, concurrency: 4 }, () => {
  // A closed folder is where the marks of the paths below it go.
  for (const mode of [0o755, 0o700]) {
    for (const spelling of ['d', 'd/', 'd/.', 'd/sub/..', 'link/']) {
      test(`${spelling}, of mode ${mode.toString(8)}, enters behind a reader`, async (t) => {
        const cwd = scratch(t);
        chmodSync(cwd, 0o755);
        mkdirSync(join(cwd, 'd/sub'), { recursive: true });
        chmodSync(join(cwd, 'd'), mode);
        symlinkSync('d', join(cwd, 'link'));
        const first = await wrapping(t, [...KERNLOCK, 'flock', '-s', 'd', ...PATIENT_JOB], { cwd });
        const second = cli(['flock', spelling, 'echo', 'in'], { cwd });
        await asleepOn(join(cwd, 'd'));
        await first.finish();
        const { code, stdout } = await second;
        assert.deepEqual([code, stdout], [0, 'in\n']);
      });
    }
  }
});

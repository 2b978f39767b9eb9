// On Linux, a waiting thread asks the scheduler to run it as soon as it is woken.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { release } from 'node:os';
import { test } from 'node:test';
import { actor, reporting, reportOf } from '../support/actors.mjs';
import { lockPath } from '../support/files.mjs';
import { asleepOn } from '../support/kernel.mjs';
import { holder } from '../support/locks.mjs';
import { unlessInstalled, unlessLinuxFor } from '../support/skips.mjs';

const wait = reporting(({ withLock }, _, path) => withLock(path, () => 'ran'));
const ownFacts = (name) => readFileSync(`/proc/self/${name}`, 'utf8');
const [major, minor] = release().split('.').map(Number);

const unlessSlices =
  unlessLinuxFor('scheduler') ||
  (major * 100 + minor < 612 && 'needs Linux 6.12') ||
  (/^Seccomp:\s*[12]/m.test(ownFacts('status')) && 'needs a process without a seccomp filter');

test(
  'a waiter gets a short slice, and stays as nice as it was',
  { skip: unlessSlices },
  async (t) => {
    const path = lockPath(t);
    await holder(t, path);
    const { pid } = actor(t, wait, [path], { through: ['nice', '-n', '19'] });
    await asleepOn(path);
    const threads = readdirSync(`/proc/${pid}/task`).map((id) =>
      readFileSync(`/proc/${pid}/task/${id}/sched`, 'utf8'),
    );
    const prompt = threads.filter((facts) => /^se\.slice\s*:\s*100000$/m.test(facts));
    assert.equal(prompt.length, 1);
    assert.match(prompt[0], /^prio\s*:\s*139$/m);
  },
);

const SCHED_SETATTR = { x64: 314, arm64: 274 }[process.arch];

// A filter of four instructions: load the call's number, compare it, kill the process, or allow.
const FORBID_CALL = `
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, ${SCHED_SETATTR}), (6, 0, 0, 0x80000000), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])`;

test(
  'a waiter survives a filter that kills for scheduling calls, as systemd can set',
  { skip: unlessLinuxFor('seccomp') || unlessInstalled('python3') },
  async (t) => {
    const path = lockPath(t);
    const first = await holder(t, path);
    const second = actor(t, wait, [path], { through: ['python3', '-c', FORBID_CALL] });
    await Promise.race([asleepOn(path), second.ended]);
    await first.release();
    assert.equal(await reportOf(second), 'ran');
  },
);

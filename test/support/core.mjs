// For the tests of the core library.
import assert from 'node:assert/strict';
import { on, once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { lock } from 'kernlock';
import { actor, afterTest, root, scratch, start } from './index.mjs';

export const lockPath = (t) => join(scratch(t), 'job.lock');
export const never = () => assert.fail('this must not run');
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** The text of a body that says what `body` returns, as JSON. */
export const reporting = (body) =>
  `async (...args) => args[1].say(JSON.stringify(await (${body})(...args)))`;

/** What a reporting process says, once it has ended by itself and without an error. */
export async function reportOf(other) {
  const line = await other.line();
  assert.deepEqual(await other.ended, { code: 0, signal: null });
  assert.notEqual(line, undefined, 'the process exited in silence');
  return JSON.parse(line);
}

/** Runs a body as actor() does, and gives what it returns. */
export const outcome = (t, body, args, options) =>
  reportOf(actor(t, reporting(body), args, options));

/** The same, under `ulimit -n`. */
export function outcomeWithDescriptors(t, count, body, args) {
  const words = [join(root, 'test/support/actor.cjs'), reporting(body), JSON.stringify(args)];
  const script = `ulimit -n ${count} && exec "$0" "$@"`;
  return reportOf(start(t, 'sh', ['-c', script, process.execPath, ...words]));
}

/** Whether a new process gets the lock at its first try. */
export const isFree = (t, path, options = {}) =>
  outcome(t, ({ tryLockSync }, _, ...args) => tryLockSync(...args) !== null, [path, options]);

/** Another process that waits for the lock. It says `held` on entering, and leaves when told. */
export async function waiter(t, path, options = {}) {
  const other = actor(
    t,
    async ({ withLock }, { say, heard }, path, options) => {
      const body = () => (say('held'), heard());
      await withLock(path, body, { ...options, onWait: () => say('waiting') });
    },
    [path, options],
  );
  assert.equal(await other.line(), 'waiting');
  return other;
}

/** Asks for a lock in this process, and resolves once the call has had to wait. */
export function pendingLock(path, options = {}) {
  return new Promise((resolve, reject) => {
    const granted = lock(path, { ...options, onWait: () => resolve({ granted }) });
    granted.then(() => reject(new Error('the lock was granted without a wait')), reject);
  });
}

/** For state that has no event. */
export async function until(condition) {
  while (!condition()) await delay(2);
}

/** The lines of /proc/locks about a file. One that has `->` is a wait. */
export function kernelLocks(path) {
  const { ino } = statSync(path, { bigint: true });
  const lines = readFileSync('/proc/locks', 'utf8').split('\n');
  return lines.filter((line) => line.includes(`:${ino} `));
}

/** Resolves when that many threads sleep in the kernel for the file. Only Linux can tell. */
export function asleepOn(path, count = 1) {
  if (process.platform !== 'linux') return delay(100);
  return until(() => kernelLocks(path).filter((line) => line.includes('->')).length >= count);
}

/** Runs `body(kernlock, { say, require }, ...args)` in a Worker. `line()` gives what it says next. */
export function thread(t, body, args = []) {
  const source = `
    const { parentPort, workerData } = require('node:worker_threads');
    const say = (value) => parentPort.postMessage(value);
    (${body})(require(workerData.library), { say, require }, ...workerData.args);`;
  const workerData = { library: join(root, 'dist/index.js'), args };
  const worker = new Worker(source, { eval: true, workerData });
  const messages = on(worker, 'message');
  const ended = once(worker, 'exit').then(([code]) => code, String);
  afterTest(t, () => worker.terminate());
  return { worker, ended, line: async () => (await messages.next()).value[0] };
}

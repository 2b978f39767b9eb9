// For the tests of the mkdir bridge and of the proper-lockfile drop-in.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { describe } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { tryLock } from 'kernlock';
import { actor, holder, root, scratch, start, unlessInstalled, unlessPosix } from './index.mjs';

export const BRIDGE = { legacyMkdir: true };
export const HOUR = 3_600_000;
export const DROP_IN = join(root, 'dist/proper-lockfile.js');
export const ORIGINAL = 'proper-lockfile';

/** The path of a lock directory, in a folder of its own. */
export const lockPath = (t) => join(scratch(t), 'job.lock');

/** The names in the folder that `path` is in. */
export const beside = (path) => readdirSync(dirname(path)).sort();

export const ageOf = (path) => Date.now() - statSync(path).mtimeMs;

export function makeOld(path, milliseconds) {
  const then = new Date(Date.now() - milliseconds);
  utimesSync(path, then, then);
}

/** For a change that sends no event. */
export async function until(isTrue) {
  const limit = Date.now() + 30_000;
  while (!isTrue()) {
    assert.ok(Date.now() < limit, `never came true: ${isTrue}`);
    await sleep(10);
  }
}

export const deadPid = () => spawnSync(process.execPath, ['--version']).pid;

/** A directory as old code leaves it. */
export function oldDirectory(path, { pid, age = 0 } = {}) {
  mkdirSync(path);
  if (pid !== undefined) writeFileSync(join(path, 'pid'), pid);
  makeOld(path, age);
}

export async function crashHolder(t, path) {
  await (await holder(t, path, BRIDGE)).kill();
}

/** Whether a bridge holder gets in. It leaves again at once. */
export async function canEnter(path, legacyMkdir = true) {
  const held = await tryLock(path, { legacyMkdir });
  await held?.release();
  return held !== null;
}

/** Starts old code. `said` is its first word, and `release()` lets it run to its end. */
function oldKind(program, script) {
  return async (t, ...args) => {
    const old = start(t, program, [join(root, 'test/fixtures/old', script), ...args]);
    const release = () => {
      old.say();
      return old.ended;
    };
    return { ...old, release, said: await old.line() };
  };
}

export const php = oldKind('php', 'lock.php');
export const shell = oldKind('sh', 'lock.sh');
export const unlessPhp = unlessPosix || unlessInstalled('php');

/** An empty file to lock through proper-lockfile's interface. */
export function dataFile(t) {
  const file = join(scratch(t), 'data');
  writeFileSync(file, '');
  return file;
}

/** Another process that has `file` through `library`. A line makes it release and say the result. */
export async function client(t, library, file, options = {}) {
  const other = actor(
    t,
    async (_, { say, heard, require }, library, file, options) => {
      const onCompromised = (error) => say(error.code);
      const release = await require(library).lock(file, { ...options, onCompromised });
      say('held');
      await heard();
      say(
        await release().then(
          () => 'released',
          (error) => error.code,
        ),
      );
    },
    [library, file, options],
  );
  assert.equal(await other.line(), 'held');
  const release = () => {
    other.say();
    return other.line();
  };
  return { ...other, release };
}

/** Declares the same tests for both. `library` is the name by which an actor can require one. */
export function againstBoth(scenarios) {
  const require = createRequire(import.meta.url);
  describe('the same scenarios', { concurrency: true }, () => {
    for (const [name, library] of [
      ['kernlock/proper-lockfile', DROP_IN],
      [ORIGINAL, ORIGINAL],
    ]) {
      describe(name, { concurrency: 4 }, () =>
        scenarios({ name, library, lockfile: require(name) }),
      );
    }
  });
}

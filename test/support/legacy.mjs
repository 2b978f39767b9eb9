// The mkdir bridge, and the old code that it meets.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { makeOld } from './files.mjs';
import { holder, isFree } from './locks.mjs';
import { root } from './paths.mjs';
import { start } from './processes.mjs';

export const BRIDGE = { legacyMkdir: true };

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
export const canEnter = (path, legacyMkdir = true) => isFree(path, { legacyMkdir });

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

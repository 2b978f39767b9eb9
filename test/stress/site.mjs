// The files of a round, and what is done to them. `current` links to one of two releases.
import * as fs from 'node:fs';
import { join } from 'node:path';

export const SLOTS = 3;
const RELEASES = ['r1', 'r2'];

/** Each thing that can be held has a number in the journals. Slots follow their first. */
export const Resource = { data: 0, other: 1, descriptor: 2, removed: 3, set: 4, slot: 8 };

export function pathsIn(folder) {
  const cache = (name) => join(folder, 'current/cache', name);
  return {
    data: cache('data.lock'),
    dataByAlias: join(folder, 'alias/current/cache/data.lock'),
    other: cache('other.lock'),
    sets: ['a', 'b', 'c', 'd'].map((name) => cache(`${name}.lock`)),
    slots: cache('slots.lock'),
    // A descriptor's lock is on the file alone, so this one is left in peace.
    descriptor: join(folder, 'descriptor.lock'),
    removed: join(folder, 'removed/job.lock'),
  };
}

export function makeSite(folder) {
  for (const made of ['r1/cache', 'r2/cache', 'removed']) {
    fs.mkdirSync(join(folder, made), { recursive: true });
  }
  fs.symlinkSync('.', join(folder, 'alias'));
  fs.symlinkSync('r1', join(folder, 'current'));
}

/** Contenders create and remove files meanwhile, so any step may find its work done or undone. */
function racing(step) {
  try {
    step();
  } catch (error) {
    if (error.code !== 'ENOENT' && error.code !== 'ENOTEMPTY') throw error;
  }
}

/** Each takes a lock's name or path away from its inode. */
export const abuses = {
  file(folder, random) {
    const name = random.pick(fs.readdirSync(join(folder, 'current/cache'))) ?? 'data.lock';
    const [path, aside] = [join(folder, 'current/cache', name), join(folder, `${name}.aside`)];
    const steps = [
      () => fs.unlinkSync(path),
      () => (fs.writeFileSync(`${aside}.new`, ''), fs.renameSync(`${aside}.new`, path)),
      () => fs.renameSync(path, aside),
      () => fs.renameSync(aside, path),
    ];
    racing(random.pick(steps));
  },

  folder(folder, random) {
    const [release, old] = [random.pick(RELEASES), join(folder, 'old')];
    const cache = join(folder, release, 'cache');
    const steps = [
      () => fs.rmSync(cache, { recursive: true }),
      () => fs.renameSync(cache, old),
      () => fs.renameSync(join(folder, release), old),
      () => {
        fs.symlinkSync(release, join(folder, 'next'));
        fs.renameSync(join(folder, 'next'), join(folder, 'current'));
      },
    ];
    racing(() => fs.rmSync(old, { recursive: true, force: true }));
    racing(random.pick(steps));
    fs.mkdirSync(cache, { recursive: true });
  },
};

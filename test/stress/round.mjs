// Starts a round's contenders and abuses them until it has had its grants and kills.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { check, doomOf, noteEnd, watchJournals } from './journal.mjs';
import { randomFrom } from './random.mjs';

const STALL_MS = 30_000;
const LOOK_EVERY_MS = 25;

/** Each takes the lock file's name away from its inode. */
const fileAbuses = [
  (path) => fs.rmSync(path, { force: true }),
  (path) => {
    fs.writeFileSync(`${path}.new`, '');
    fs.renameSync(`${path}.new`, path);
  },
  (path) => fs.existsSync(path) && fs.renameSync(path, `${path}.old`),
  (path) => fs.existsSync(`${path}.old`) && fs.renameSync(`${path}.old`, path),
];

/**
 * `roles` are those of contender.mjs; the `spared` ones are paused but never killed. `longHolds` and
 * `rests` are the chances that a hold lasts a millisecond, and that a pause follows it.
 */
export async function runRound({
  roles,
  spared = [],
  abusesFile,
  grants,
  kills,
  seed,
  ...setting
}) {
  const random = randomFrom(seed);
  const top = fs.mkdtempSync(join(tmpdir(), 'kernlock-stress-'));
  const [folder, journals] = ['locks', 'journals'].map((name) => join(top, name));
  fs.mkdirSync(folder);
  fs.mkdirSync(journals);
  fs.symlinkSync('.', join(folder, 'alias'));

  const live = new Set();
  const exits = [];
  const done = { kills: 0, pauses: 0, fileAbuses: 0 };
  const observe = watchJournals(journals);
  let seen = { grants: 0, holders: [] };
  let failure;
  let isOver = false;

  function start(role) {
    const told = JSON.stringify({ ...setting, role, folder, journals, seed: random.seed() });
    const child = fork(new URL('contender.mjs', import.meta.url), [told]);
    const contender = { role, child, isReady: false, isDoomed: false };
    live.add(contender);
    child.once('message', () => (contender.isReady = true));
    const onExit = ([code, signal]) => {
      if (!live.delete(contender)) return;
      if (contender.isDoomed && signal === 'SIGKILL') replace(contender);
      else failure ??= `a ${role} contender ended with ${signal ?? code}`;
    };
    exits.push(once(child, 'exit').then(onExit));
  }

  function kill(contender) {
    live.delete(contender);
    noteEnd(journals, contender.child.pid);
    contender.child.kill('SIGKILL');
  }

  function replace({ role }) {
    done.kills++;
    start(role);
  }

  /** Half of the time a holder, if one is seen. */
  function victim(candidates) {
    const holders = candidates.filter(({ child }) => seen.holders.includes(child.pid));
    return random.pick(holders.length > 0 && random.chance(0.5) ? holders : candidates);
  }

  function killOne() {
    const ready = [...live].filter(({ isReady, isDoomed }) => isReady && !isDoomed);
    const isDue = done.kills < kills && done.kills / kills < seen.grants / grants;
    if (!isDue || ready.length < roles.length - 2) return;
    const chosen = victim(ready.filter(({ role }) => !spared.includes(role)));
    chosen.isDoomed = random.chance(0.5);
    if (chosen.isDoomed) return fs.writeFileSync(doomOf(journals, chosen.child.pid), '');
    kill(chosen);
    replace(chosen);
  }

  async function pauseOne() {
    await sleep(random.below(100));
    const child = victim([...live])?.child;
    child?.kill('SIGSTOP');
    await sleep(random.below(20));
    child?.kill('SIGCONT');
    done.pauses++;
  }

  async function abuseFile() {
    await sleep(random.below(6));
    random.pick(fileAbuses)(join(folder, 'data.lock'));
    done.fileAbuses++;
  }

  async function untilOver(step) {
    while (!isOver) await step();
  }

  let grantedAt = performance.now();
  async function supervise() {
    await sleep(LOOK_EVERY_MS);
    const before = seen.grants;
    seen = observe([...live].map(({ child }) => child.pid));
    if (seen.grants > before) grantedAt = performance.now();
    if (performance.now() - grantedAt > STALL_MS) failure ??= 'no lock was granted for 30 s';
    isOver = failure !== undefined || (seen.grants >= grants && done.kills >= kills);
    if (!isOver) killOne();
  }

  try {
    roles.forEach(start);
    await Promise.all([supervise, pauseOne, ...(abusesFile ? [abuseFile] : [])].map(untilOver));
  } finally {
    isOver = true;
    live.forEach(kill);
    await Promise.all(exits);
  }
  const remove = () => fs.rmSync(top, { recursive: true });
  return { ...check(journals), ...done, failure, folder: top, remove };
}

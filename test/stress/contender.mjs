// One process or worker of a round. It locks in its role until it is killed; any error ends the run.
import * as fs from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { Worker, threadId, workerData } from 'node:worker_threads';
import { Kind, doomOf, noteEnd, openJournal } from './journal.mjs';
import { randomFrom } from './random.mjs';

const setting = workerData ?? JSON.parse(process.argv[2]);
const { role, folder, journals } = setting;
const load = createRequire(join(setting.product, 'package.json'));
const kernlock = load('kernlock');
const random = randomFrom(setting.seed);
const journal = openJournal(journals, role, threadId);

const path = join(folder, 'data.lock');
const spellings = [path, path, join(folder, 'alias/data.lock')];
/** Old code would rob a holder that looked this old, so nothing in a run may be. */
const STALE_MS = 3_600_000;
const neverWoken = new Int32Array(new SharedArrayBuffer(4));

const doom = doomOf(journals, process.pid);

/** Holds are so short that a kill from outside seldom lands in one. */
function dieIfDoomed() {
  if (!random.chance(0.2) || !fs.existsSync(doom)) return;
  noteEnd(journals, process.pid);
  process.kill(process.pid, 'SIGKILL');
}

async function hold(kind) {
  const exit = journal.enter(kind);
  if (random.chance(setting.longHolds)) await sleep(1);
  else if (random.chance(0.2)) await nextTurn();
  dieIfDoomed();
  exit();
}

function holdSync(kind) {
  const exit = journal.enter(kind);
  if (random.chance(setting.longHolds)) Atomics.wait(neverWoken, 0, 0, 1);
  dieIfDoomed();
  exit();
}

const someTimeout = () => (random.chance(0.2) ? random.below(4) : Infinity);
const someSignal = () => (random.chance(0.02) ? AbortSignal.timeout(random.below(3)) : undefined);
const kindOf = (shared) => (shared ? Kind.shared : Kind.exclusive);

async function repeat(attempt) {
  for (;;) {
    try {
      await attempt();
    } catch (error) {
      if (error.code !== 'ELOCKED' && error.name !== 'TimeoutError') throw error;
      journal.refused();
    }
    if (random.chance(setting.rests)) await sleep(1 + random.below(3));
  }
}

function lockAsync() {
  const shared = random.chance(0.3);
  const options = { shared, timeout: someTimeout(), signal: someSignal() };
  return kernlock.withLock(random.pick(spellings), () => hold(kindOf(shared)), options);
}

function lockSync() {
  const shared = random.chance(0.3);
  const options = { shared, timeout: someTimeout() };
  kernlock.withLockSync(random.pick(spellings), () => holdSync(kindOf(shared)), options);
}

function properLockfile(name, kind) {
  const { lock } = load(name);
  const retries = { retries: 20, minTimeout: 1, maxTimeout: 1 };
  return repeat(async () => {
    const release = await lock(join(folder, 'data'), { realpath: false, stale: STALE_MS, retries });
    await hold(kind);
    await release();
  });
}

/** Old code that never clears a directory. */
async function mkdirWithPid() {
  try {
    fs.mkdirSync(path);
  } catch (error) {
    if (error.code !== 'EEXIST') throw error;
    return sleep(1);
  }
  fs.writeFileSync(join(path, 'pid'), `${process.pid}\n`);
  await hold(Kind.oldCode);
  fs.unlinkSync(join(path, 'pid'));
  fs.rmdirSync(path);
}

async function replaceWorkers(workerRole) {
  for (;;) {
    const data = { ...setting, role: workerRole, seed: random.seed() };
    const worker = new Worker(new URL(import.meta.url), { workerData: data });
    await sleep(100 + random.below(1500));
    noteEnd(journals, process.pid, worker.threadId);
    await worker.terminate();
  }
}

const bridged = () => ({ legacyMkdir: true, timeout: someTimeout() });
const tasks = () => Promise.all([1, 2, 3].map(() => repeat(lockAsync)));
const roles = {
  tasks,
  sync: () => repeat(lockSync),
  workerTasks: tasks,
  workerSync: () => repeat(lockSync),
  host: () => Promise.all(['workerTasks', 'workerSync'].map(replaceWorkers)),
  bridge: () => repeat(() => kernlock.withLock(path, () => hold(Kind.exclusive), bridged())),
  bridgeSync: () =>
    repeat(() => kernlock.withLockSync(path, () => holdSync(Kind.exclusive), bridged())),
  dropIn: () => properLockfile('kernlock/proper-lockfile', Kind.exclusive),
  sideFile: () => repeat(() => kernlock.withLock(`${path}.kernlock`, () => hold(Kind.sideFile))),
  oldProperLockfile: () => properLockfile('proper-lockfile', Kind.oldCode),
  oldMkdir: () => repeat(mkdirWithPid),
};

// Also keeps the process alive, and ends it if the run itself is killed.
process.on('disconnect', () => process.exit(1));
process.send?.('ready');
await roles[role]();

// node workload.mjs PACKAGE FOLDER: races grants against timeouts, aborts and the end of workers.
// The main thread leaves the module unloaded at first, so that Node unloads it with the last worker.
import { once } from 'node:events';
import { closeSync, openSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker, isMainThread, parentPort, workerData } from 'node:worker_threads';
import { randomFrom } from '../stress/random.mjs';

const tallies = ['finished calls', 'timeouts', 'aborts', 'worker teardowns'];
const [FINISHED, TIMEOUTS, ABORTS, TEARDOWNS] = tallies.keys();
const setting = workerData ?? {
  product: process.argv[2],
  folder: process.argv[3],
  counts: new Int32Array(new SharedArrayBuffer(tallies.length * 4)),
  seed: 1,
};
const { product, folder, counts } = setting;
const random = randomFrom(setting.seed);
const kernlock = () => createRequire(join(product, 'package.json'))('kernlock');
const inFolder = (name) => join(folder, name);

const somePath = () => inFolder(random.pick(['a', 'b', 'alias/a', 'link']));
const someMode = () => random.pick(['exclusive', 'shared']);
const briefly = () => random.chance(0.5) && sleep(random.below(3));
const someLimit = () =>
  random.pick([
    () => ({ timeout: random.below(4) }),
    () => ({ signal: AbortSignal.timeout(random.below(4)) }),
    () => ({ timeout: 500 }),
  ])();

async function withDescriptor(use) {
  const fd = openSync(inFolder('descriptor'), 'a+');
  try {
    await use(fd);
    await briefly();
  } finally {
    closeSync(fd);
  }
}

const asyncCalls = [
  ({ withLock }) => withLock(somePath(), briefly, { ...someLimit(), shared: random.chance(0.3) }),
  ({ withLock }) => withLock(somePath(), briefly, { ...someLimit(), label: 'workload' }),
  ({ withLock }) => withLock(inFolder('a'), () => rmSync(inFolder('a'), { force: true }), 50),
  // Some holds outlast the refresher's period.
  ({ withLock }) =>
    withLock(inFolder(`bridge-${random.below(3)}`), () => sleep(random.chance(0.1) ? 300 : 1), {
      ...someLimit(),
      legacyMkdir: true,
    }),
  ({ flock }) => withDescriptor((fd) => flock(fd, someMode(), someLimit())),
  ({ lockf }) =>
    withDescriptor((fd) =>
      lockf(fd, someMode(), { start: random.below(3), length: 2, ...someLimit() }),
    ),
  ({ inspect }) => inspect(somePath()),
];

const syncCalls = [
  ({ withLockSync }) => withLockSync(somePath(), () => {}, random.pick([0, 1, 2, 500])),
  ({ flockSync }) =>
    withDescriptor((fd) => flockSync(fd, someMode(), { timeout: random.below(4) })),
  ({ inspectSync }) => inspectSync(somePath()),
];

async function callWhile(goesOn, calls) {
  const library = kernlock();
  while (goesOn()) {
    try {
      await random.pick(calls)(library);
      Atomics.add(counts, FINISHED, 1);
    } catch (error) {
      if (error.code !== 'ELOCKED' && error.name !== 'TimeoutError') throw error;
      Atomics.add(counts, error.code === 'ELOCKED' ? TIMEOUTS : ABORTS, 1);
    }
  }
}

const manyTasks = (goesOn) =>
  Promise.all(Array.from({ length: 6 }, () => callWhile(goesOn, asyncCalls)));

async function runWorker() {
  const work = random.chance(0.3) ? callWhile(() => true, syncCalls) : manyTasks(() => true);
  parentPort.once('message', () => process.exit());
  parentPort.postMessage('started');
  await work;
}

async function endWorkers(count) {
  for (let i = 0; i < count; i++) {
    const data = { ...setting, seed: random.seed() };
    const worker = new Worker(new URL(import.meta.url), { workerData: data });
    const exited = once(worker, 'exit');
    await once(worker, 'message');
    await sleep(random.below(200));
    if (random.chance(0.3)) worker.postMessage('exit');
    else void worker.terminate();
    await exited;
    Atomics.add(counts, TEARDOWNS, 1);
  }
}

async function runMain() {
  symlinkSync('.', inFolder('alias'));
  symlinkSync('b', inFolder('link'));
  closeSync(openSync(inFolder('b'), 'a'));
  await endWorkers(3);

  let hasWorkers = true;
  const workers = Promise.all([1, 2, 3].map(() => endWorkers(10))).then(() => (hasWorkers = false));
  await Promise.all([workers, manyTasks(() => hasWorkers)]);
  // Idle threads end after a second.
  await sleep(1200);

  const missing = tallies.find((_, index) => counts[index] === 0);
  if (missing) throw new Error(`the workload had no ${missing}`);
  console.log(tallies.map((name, index) => `${counts[index]} ${name}`).join(', '));

  // Last, exit while a wait is asleep in the kernel.
  const [first, second] = [1, 2].map(() => openSync(inFolder('descriptor'), 'a+'));
  await kernlock().flock(first, 'exclusive');
  void kernlock().flock(second, 'exclusive');
  await sleep(20);
  process.exit();
}

await (isMainThread ? runMain() : runWorker());

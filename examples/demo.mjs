// Four processes add to one counter under withLock. A fifth is killed while it holds the lock.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { withLock } from 'kernlock';

const WORKERS = 4;
const UPDATES = 250;

const [role, folder = mkdtempSync(join(tmpdir(), 'kernlock-demo-'))] = process.argv.slice(2);
const counter = join(folder, 'counter');
const lockFile = `${counter}.lock`;
const readCounter = async () => Number(await readFile(counter, 'utf8'));

async function work() {
  for (let update = 0; update < UPDATES; update++) {
    const isFirst = update === 0;
    const addOne = async () => {
      if (isFirst) process.send('entered');
      await writeFile(counter, String((await readCounter()) + 1));
    };
    await withLock(lockFile, addOne, isFirst ? { onWait: () => process.send('waiting') } : {});
  }
  process.disconnect();
}

function hang() {
  return withLock(lockFile, () => {
    process.send('holding');
    return once(process, 'disconnect');
  });
}

async function direct() {
  const start = (part) => fork(fileURLToPath(import.meta.url), [part, folder]);
  await writeFile(counter, '0');
  const victim = start('hang');
  await once(victim, 'message');
  console.log(`Process ${victim.pid} holds the lock, and hangs.`);

  const workers = Array.from({ length: WORKERS }, () => start('work'));
  const exits = workers.map((worker) => once(worker, 'exit'));
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  console.log(`${WORKERS} processes wait for it, each to add 1 to a counter ${UPDATES} times.`);

  const killedAt = performance.now();
  victim.kill('SIGKILL');
  const next = await Promise.race(workers.map((one) => once(one, 'message').then(() => one)));
  const delay = (performance.now() - killedAt).toFixed(1);
  console.log(`Killed ${victim.pid} with SIGKILL. Process ${next.pid} entered ${delay} ms later.`);

  await Promise.all(exits);
  const total = await readCounter();
  const lost = WORKERS * UPDATES - total;
  console.log(`The counter reads ${total}: ${lost} updates lost.`);
  rmSync(folder, { recursive: true });
  process.exitCode = lost === 0 ? 0 : 1;
}

await (role === 'work' ? work() : role === 'hang' ? hang() : direct());

import { on, once } from 'node:events';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { afterTest } from './clean-up.mjs';
import { root } from './paths.mjs';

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

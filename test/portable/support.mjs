import { join } from 'node:path';
import { lock } from 'kernlock';
import { scratch } from '../support/index.mjs';

export const lockPath = (t) => join(scratch(t), 'job.lock');

/** Resolves once a call has had to wait. `outcome` is that call's promise. */
export function waiting(path, options = {}) {
  return new Promise((resolve, reject) => {
    const outcome = lock(path, { ...options, onWait: () => resolve({ outcome }) });
    outcome.then(() => reject(new Error('the lock was free')), reject);
  });
}

/** Takes the lock and lets it go. It waits, since Windows frees a dead process's locks lazily. */
export async function becomesFree(path, options = {}) {
  await (await lock(path, { timeout: 30_000, ...options })).release();
}

import { failInTurn, runAsync, runSync } from '../system';
import type { Content } from './data-file';
import { features } from './load-features';
import type { LockPath, NodeBuffer, UpdateBytesOptions, UpdateOptions } from './types';
import { refuseAsync, refusePromise, withLock, withLockSync } from './with-lock';

type Update = (content: never) => unknown;

const MOVED = Symbol('moved');
type Outcome = Content | undefined | typeof MOVED;

/**
 * Under the lock `${realPath}.lock`, saves what `fn` makes of the file's text, and resolves to the
 * text that then stands. `fn` gets `undefined` for a missing file, and gives it to save nothing.
 * Readers need no lock: they see the old text or the new, whole.
 */
export function updateFile<Text extends string | void>(
  path: LockPath,
  fn: (text: string | undefined) => Text | PromiseLike<Text>,
  timeoutOrOptions?: number | UpdateOptions,
): Promise<Text extends string ? string : string | undefined>;
export function updateFile<Bytes extends Uint8Array | void>(
  path: LockPath,
  fn: (bytes: NodeBuffer | undefined) => Bytes | PromiseLike<Bytes>,
  options: UpdateBytesOptions,
): Promise<Bytes extends Uint8Array ? Bytes : Uint8Array | undefined>;
export async function updateFile(
  path: LockPath,
  fn: Update,
  options?: unknown,
): Promise<Content | undefined> {
  try {
    const target = new (features().UpdateTarget)(path, fn, options, false);
    const update = async (): Promise<Outcome> => {
      const file = await runAsync(target.confirm());
      if (!file) return MOVED;
      const content = await fn((await runAsync(file.read())) as never);
      return await runAsync(file.save(content));
    };
    for (;;) {
      const resolved = runAsync(target.resolve());
      if (resolved) await resolved;
      const outcome = await withLock(target.lockPath, update, target.lockOptions);
      if (outcome !== MOVED) return outcome;
    }
  } catch (error) {
    return await failInTurn(error);
  }
}

/** Like `updateFile`, but blocks. */
export function updateFileSync<Text extends string | void>(
  path: LockPath,
  fn: (text: string | undefined) => Text,
  timeoutOrOptions?: number | UpdateOptions,
): Text extends string ? string : string | undefined;
export function updateFileSync<Bytes extends Uint8Array | void>(
  path: LockPath,
  fn: (bytes: NodeBuffer | undefined) => Bytes,
  options: UpdateBytesOptions,
): Bytes extends Uint8Array ? Bytes : Uint8Array | undefined;
export function updateFileSync(path: LockPath, fn: Update, options?: unknown): Content | undefined {
  const target = new (features().UpdateTarget)(path, fn, options, true);
  refuseAsync(fn, 'updateFile');
  const update = (): Outcome => {
    const file = runSync(target.confirm());
    if (!file) return MOVED;
    return runSync(file.save(refusePromise(fn(runSync(file.read()) as never), 'updateFile')));
  };
  for (;;) {
    runSync(target.resolve());
    const outcome = withLockSync(target.lockPath, update, target.lockOptions);
    if (outcome !== MOVED) return outcome;
  }
}

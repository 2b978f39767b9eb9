import type { Queue } from '../lock';
import { runAsync, runSync, type Steps } from '../system';
import { DataFile, refuseUnlessFile, type Content } from './data-file';
import { checkFunction, toUpdateRequest } from './options';
import { Place } from './place';
import { filesAt, realPath } from './real-path';
import type { LockOptions, LockPath, NodeBuffer, UpdateBytesOptions, UpdateOptions } from './types';
import { failInTurn, refuseAsync, refusePromise, withLock, withLockSync } from './with-lock';

type Update = (content: never) => unknown;

interface Plan {
  readonly file: DataFile;
  readonly lockPath: string;
  readonly lockOptions: LockOptions;
}

/** Calls on one path resolve it in turn, so that they reach its lock in the order of asking. */
const resolving = new Map<string, Queue>();

function* plan(path: unknown, fn: unknown, options: unknown, sync: boolean): Steps<Plan> {
  checkFunction('fn', fn, options);
  const { spec, deadline, isText, mode, lockOptions } = toUpdateRequest(path, options, sync);
  const place = Place.inLine(resolving, spec.file, deadline);
  try {
    if (!sync) yield* place.awaitFirstTry();
    deadline.signal?.throwIfAborted();
    const real = yield* realPath(deadline, spec.file);
    const files = yield* filesAt(deadline, real);
    const how = { bigint: true, throwIfNoEntry: false } as const;
    refuseUnlessFile(yield* files.attempt([], 'lstat', real, how), deadline.name);
    const file = new DataFile(real, deadline.name, isText, mode, sync);
    return { file, lockPath: `${real}.lock`, lockOptions };
  } finally {
    place.leave();
  }
}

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
    const planned = runAsync(plan(path, fn, options, false));
    const { file, lockPath, lockOptions } = 'file' in planned ? planned : await planned;
    const update = async (): Promise<Content | undefined> => {
      const content = await fn((await runAsync(file.read())) as never);
      return await runAsync(file.save(content));
    };
    return await withLock(lockPath, update, lockOptions);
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
  const { file, lockPath, lockOptions } = runSync(plan(path, fn, options, true));
  refuseAsync(fn, 'updateFile');
  const update = (): Content | undefined =>
    runSync(file.save(refusePromise(fn(runSync(file.read()) as never), 'updateFile')));
  return withLockSync(lockPath, update, lockOptions);
}

// The one way to a path lock, for the library, the command and the drop-in alike.
import type { LockDirectory } from './bridge';
import {
  Caller,
  Contender,
  done,
  isTurnOverdue,
  nextTurn,
  now,
  refuseIfStopped,
  targetFor,
  type KernelLock,
  type Steps,
} from './core';
import type { HolderRecord } from './evidence';
import { busyError, holdersAround } from './holders';
import { bridge, evidence } from './lazy';
import type { Request } from './options';

/** All that one call has taken. */
export class Hold {
  record: HolderRecord | undefined;

  constructor(
    private readonly contender: Contender,
    readonly kernel: KernelLock,
    readonly directory: LockDirectory | undefined,
  ) {}

  /** Call it once. It never fails. */
  release(sync: boolean): Steps<void> {
    if (this.record || this.directory || !this.kernel.local) return this.releaseInSteps(sync);
    this.kernel.releaseHere();
    this.contender.release();
    return done(undefined);
  }

  private *releaseInSteps(sync: boolean): Steps<void> {
    if (this.record) yield* this.record.remove(sync);
    yield* this.directory ? this.directory.release(sync) : this.kernel.release(sync);
    this.contender.release();
  }
}

function* onBusy(request: Request, contender: Contender): Steps<void> {
  const { caller } = contender;
  if (!request.ignoresWrappers && process.env.KERNLOCK_HELD) {
    yield* evidence().refuseOwnWrapper(caller, request);
  }
  if (request.onWait && caller.timeout > 0)
    request.onWait(yield* holdersAround(request, contender));
}

/** If the lock stays busy, gives null with `orNull` and throws ELOCKED without. */
export function acquire(request: Request, sync: boolean, orNull: boolean): Steps<Hold | null> {
  request.signal?.throwIfAborted();
  const caller = new Caller(request.given, sync, request.timeout, request.signal);
  const contender = new Contender(caller, targetFor(request.file, request.given), request);
  const isPlain = request.stopFile === undefined && request.label === undefined && !request.bridge;
  const kernel = isPlain ? contender.takeAtOnce() : undefined;
  if (!kernel) return acquireInSteps(request, contender, orNull);
  contender.grant();
  return done(new Hold(contender, kernel, undefined));
}

function* acquireInSteps(
  request: Request,
  contender: Contender,
  orNull: boolean,
): Steps<Hold | null> {
  const { signal, stopFile, label } = request;
  const { caller } = contender;
  contender.onBusy = (): Steps<void> => onBusy(request, contender);

  let hold: Hold | undefined;
  try {
    if (stopFile !== undefined) yield* refuseIfStopped(caller, stopFile);
    const directory = request.bridge && (yield* bridge().take(contender, request.bridge));
    const kernel = request.bridge ? directory?.kernel : yield* contender.take();
    if (kernel) {
      hold = new Hold(contender, kernel, directory);
      if (stopFile !== undefined) yield* refuseIfStopped(caller, stopFile);
      if (label !== undefined) {
        // A record replaces a dead holder's, which an aborted call could tell nobody about.
        signal?.throwIfAborted();
        hold.record = yield* evidence().record(caller, kernel, request, label);
      }
      signal?.throwIfAborted();
      contender.grant();
      return hold;
    }
  } catch (error) {
    if (hold) yield* hold.release(caller.sync);
    else contender.release();
    throw error;
  }
  contender.release();
  if (!orNull) throw yield* busyError(request, contender);
  // A loop of refused tries must not keep a holder in this very thread from finishing.
  if (isTurnOverdue(caller, now())) yield nextTurn(caller);
  return null;
}

import type { BigIntStats } from 'node:fs';
import type { Queue } from '../lock';
import { Cache, isWindows, now, type Steps } from '../system';
import { DataFile, refuseUnlessFile } from './data-file';
import { checkFunction, toUpdateRequest, type UpdateRequest } from './options';
import { Place } from './place';
import { filesAt, realPath } from './real-path';
import type { LockOptions } from './types';
import { updateError } from './update-error';

const ENDS_AS_FOLDER = isWindows ? /[\\/]$/ : /\/\.{0,2}$/;

/** Calls on one path resolve it in turn, so that they reach its lock in the order of asking. */
const resolving = new Cache<Queue>();

/** The umask of whoever comes first must not shut the data file's other users out of its lock. */
function lockModeFor(stats: BigIntStats | undefined, newMode: number = 0): number | undefined {
  const mode = stats ? Number(stats.mode) : newMode;
  const hasOtherUsers =
    (mode & 0o066) !== 0 || (stats && Number(stats.uid) !== process.geteuid?.());
  return hasOtherUsers && !isWindows ? 0o644 | (mode & 0o022) : undefined;
}

/** Where a call's path leads. A link on it may change during the wait, and the call then starts over. */
export class UpdateTarget {
  private readonly request: UpdateRequest;
  private real: string | undefined;
  private lockMode: number | undefined;
  private isRepeat: boolean = false;
  private hasAnnounced: boolean = false;

  constructor(path: unknown, fn: unknown, options: unknown, sync: boolean) {
    checkFunction('fn', fn, options);
    const { spec, deadline } = (this.request = toUpdateRequest(path, options, sync));
    if (ENDS_AS_FOLDER.test(spec.file)) {
      throw updateError('EISDIR', deadline.name, 'it names a folder. Check the path');
    }
  }

  get lockPath(): string {
    return `${this.real!}.lock`;
  }

  get lockOptions(): LockOptions {
    const { deadline, lockOptions, spec } = this.request;
    const timeout = this.isRepeat ? Math.max(0, Math.ceil(deadline.at - now())) : deadline.timeout;
    const announce: LockOptions['onWait'] = (holders) => {
      this.hasAnnounced = true;
      spec.onWait?.(holders);
    };
    const onWait = spec.onWait && !this.hasAnnounced ? announce : undefined;
    return { ...lockOptions, timeout, onWait, mode: this.lockMode };
  }

  *resolve(): Steps<void> {
    const { spec, deadline, mode } = this.request;
    const place = Place.inLine(resolving, spec.file, deadline);
    try {
      if (!deadline.sync) yield* place.awaitFirstTry();
      deadline.signal?.throwIfAborted();
      this.isRepeat = this.real !== undefined;
      const real = (this.real = yield* realPath(deadline, spec.file));
      const files = yield* filesAt(deadline, real);
      const how = { bigint: true, throwIfNoEntry: false } as const;
      const stats = yield* files.attempt([], 'lstat', real, how);
      refuseUnlessFile(stats, deadline.name);
      this.lockMode = lockModeFor(stats, mode);
    } finally {
      place.leave();
    }
  }

  /** Call it under the lock. Undefined if the path leads elsewhere by now. */
  *confirm(): Steps<DataFile | undefined> {
    const { spec, deadline, isText, mode } = this.request;
    const real = yield* realPath(deadline, spec.file);
    if (real !== this.real) return undefined;
    return new DataFile(real, deadline.name, isText, mode, deadline.sync);
  }
}

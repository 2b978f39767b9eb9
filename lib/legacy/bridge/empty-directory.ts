import type { BigIntStats } from 'node:fs';
import { DONE, type Steps } from '../../system';
import { LockDirectory } from './lock-directory';
import type { OpenDirectory } from './open-directory';
import { isSigned, pidFileIn, SIGNED_MODE } from './owner';

/** Other systems, and Deno, drop the sticky bit. */
const MKDIR_KEEPS_MODE = process.platform === 'linux' && !process.versions.deno;

/** proper-lockfile's directory. It is whole at once, so its mode can sign it and it needs no draft. */
export class EmptyDirectory extends LockDirectory {
  private readonly signs: boolean = MKDIR_KEEPS_MODE && this.files.volume.isLocal === true;

  protected override *obtain(): Steps<boolean> {
    return (this.signs && (yield* this.publish())) || (yield* super.obtain());
  }

  protected override publish(): Steps<boolean> {
    return this.signs ? this.makeInPlace(SIGNED_MODE) : super.publish();
  }

  protected *inherit(_found: BigIntStats, isOurs: boolean): Steps<boolean> {
    // The dead holder may have been of the other kind.
    if (isOurs) yield* this.files.attempt(['ENOENT', 'EACCES'], 'unlink', pidFileIn(this.path));
    return isOurs;
  }

  protected override note(own: OpenDirectory): Steps<void> {
    return this.signs && isSigned(own.mode) ? DONE : super.note(own);
  }
}

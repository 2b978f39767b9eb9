// The processes that keep a lock. The pid in a record or in the kernel's table only says who took
// it: that process may have passed the lock on and ended, and its pid may be another's by now.
import { descriptorFacts, type GuardByte, type Identity } from '../system';
import type { Opened, Survey } from './survey';

const isLinux = process.platform === 'linux';

/** Linux only: the pid that took the flock which this descriptor has. 0 if it is out of sight. */
export function takerOf({ pid, fd }: Opened): number | undefined {
  const taker = /^lock:.* FLOCK +\w+ +\w+ +(\d+) /m.exec(descriptorFacts(pid, fd))?.[1];
  return taker === undefined ? undefined : Number(taker);
}

/** On macOS this is also true of a descriptor that has been unlocked since. */
function hasFlock(opened: Opened): boolean {
  return isLinux ? takerOf(opened) !== undefined : opened.wasLocked === true;
}

/** Only a record's holder, and those that inherit from it, have it open for writing. */
function writesRecord(opened: Opened): boolean {
  if (!isLinux) return opened.isWritable === true;
  return /^flags:\s*\d*[15]$/m.test(descriptorFacts(opened.pid, opened.fd));
}

/** Linux only. The kernel joins marks that touch, and a wide lock is another program's. */
function hasMark({ pid, fd }: Opened, offset: bigint): boolean {
  const locks = descriptorFacts(pid, fd).matchAll(/^lock:.* OFDLCK .* (\d+) (\d+)$/gm);
  return Array.from(locks, ([, first, last]) => [BigInt(first!), BigInt(last!)] as const).some(
    ([first, last]) => first <= offset && offset <= last && last - first < 4n,
  );
}

/** A sign of holding: a file, and how to tell the descriptors of it that have that sign. */
export class Trace {
  constructor(
    private readonly file: Identity,
    private readonly isKeeping: (opened: Opened) => boolean,
    /** False if the lock's next holder would have the same sign. */
    readonly isOfOneHold: boolean,
  ) {}

  static ofRecord({ dev, ino }: Identity): Trace {
    return new Trace({ dev, ino }, writesRecord, true);
  }

  /** Without `taker`, of any flock on the file. */
  static ofFlock(file: Identity, taker?: number): Trace {
    if (taker === undefined) return new Trace(file, hasFlock, false);
    return new Trace(file, (opened) => takerOf(opened) === taker, true);
  }

  static ofMark(byte: GuardByte): Trace {
    return new Trace(byte, (opened) => hasMark(opened, byte.offset), false);
  }

  /** Undefined if the process lives and this user may not know. */
  isKeptBy(survey: Survey, pid: number): boolean | undefined {
    return survey.process(pid) ? survey.openingsBy(pid, this.file)?.some(this.isKeeping) : false;
  }

  /** Searches every process. */
  keepers(survey: Survey): number[] {
    const pids = survey.openingsOf(this.file).filter(this.isKeeping);
    return [...new Set(pids.map(({ pid }) => pid))];
  }
}

/** Those whose parent is not among them, oldest first: a browser, and not each of its helpers. */
export function eldest(survey: Survey, pids: number[]): number[] {
  const among = new Set(pids);
  return pids
    .flatMap((pid) => survey.process(pid) ?? [])
    .filter(({ parent }) => !among.has(parent))
    .toSorted((one, other) => one.startedAt - other.startedAt)
    .map(({ pid }) => pid);
}

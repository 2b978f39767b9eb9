// Who has a flock on a file and who waits for one, whatever program they are.
import {
  Cache,
  descriptorFacts,
  deviceName,
  isOnlyOpener,
  mounts,
  seesAllProcesses,
  seesOpenFiles,
  type Deadline,
  type Identity,
  type NativeLock,
  type Steps,
} from '../system';
import { eldest, takerOf, Trace } from './keepers';
import type { ListedLock } from './kernel-table';
import type { Survey } from './survey';

export interface Flock {
  trace: Trace;
  /** The process that took it, or else the eldest that keeps it. 0 if neither is known. */
  taker: number;
  /** Undefined if that is not known. */
  shared?: boolean;
}

export interface Flocks {
  held: Flock[];
  waiting: number[];
  /** Whether the file has no flock but these. */
  isComplete: boolean;
}

export const UNKNOWN_FLOCKS: Flocks = { held: [], waiting: [], isComplete: false };

/** On Btrfs and overlayfs the table names the mount's device, which is not the one in stat. */
function mountDevice(lock: NativeLock): string | undefined {
  const mountId = /^mnt_id:\s*(\d+)/m.exec(descriptorFacts('self', lock.descriptors()[0]!))?.[1];
  return mounts().find((mount) => mount.id === mountId)?.device;
}

/** The flocks of the processes in sight, for where no table lists them. */
function searchFlocks(survey: Survey, file: Identity): Flock[] {
  if (process.platform === 'linux') {
    const takers = new Set(survey.openingsOf(file).flatMap((opened) => takerOf(opened) ?? []));
    return Array.from(takers, (taker) => ({ trace: Trace.ofFlock(file, taker), taker }));
  }
  return flocksWith(survey, Trace.ofFlock(file));
}

function flocksWith(survey: Survey, trace: Trace): Flock[] {
  return eldest(survey, trace.keepers(survey)).map((taker) => ({ trace, taker }));
}

/** For a lock that is known to be held, perhaps through a file that has left `realPath`. */
export function searchHolders(survey: Survey, lock: NativeLock, realPath: string): Flock[] {
  const present = searchFlocks(survey, lock.identity());
  if (process.platform !== 'linux') {
    return [
      ...present,
      ...survey.deletedAt(realPath).flatMap((file) => searchFlocks(survey, file)),
    ];
  }
  // While a guard is marked, a flock on the file is a holder's only if it has the mark too.
  const marked = lock.heldBytes().flatMap((byte) => flocksWith(survey, Trace.ofMark(byte)));
  return marked.length > 0 ? marked : present;
}

/** The last writer seen of each inode number. A hint, which is checked at each use. */
const lastWriters = new Cache<{ pid: number; isIdle: true }>();

/**
 * A writer that still has the file's flock is its only holder. Asking that one process spares a
 * caller that keeps trying the table, whose every read stalls all of the machine's file locks.
 */
function unchangedWriter(survey: Survey, file: Identity): Flock | undefined {
  const taker = lastWriters.get(String(file.ino))?.pid;
  if (taker === undefined) return undefined;
  const line = new RegExp(`^lock:.* FLOCK +\\w+ +WRITE +${taker} `, 'm');
  if (survey.openingsBy(taker, file)?.some(({ fd }) => line.test(descriptorFacts(taker, fd)))) {
    return { trace: Trace.ofFlock(file, taker), taker, shared: false };
  }
  lastWriters.delete(String(file.ino));
  return undefined;
}

/** What Linux's table says of a probed file, checked where the table may mislead. */
export function* listedFlocks(deadline: Deadline, lock: NativeLock, survey: Survey): Steps<Flocks> {
  const file = lock.identity();
  // Only the table has the waiters.
  const writer = survey.isThorough ? undefined : unchangedWriter(survey, file);
  if (writer) return { ...UNKNOWN_FLOCKS, held: [writer] };
  const table = yield* survey.kernelTable(deadline);
  if (!table) return UNKNOWN_FLOCKS;
  const sameNumber = table.get(String(file.ino)) ?? [];
  const certain = sameNumber.filter(({ device }) => device === deviceName(file.dev));
  // Btrfs repeats inode numbers in each subvolume, so these may be another file's.
  const device = certain.length < sameNumber.length && mountDevice(lock);
  const doubtful = sameNumber.filter((one) => one.device === device && !certain.includes(one));
  const isOfThisFile = ({ pid, isWaiting }: ListedLock): boolean =>
    isWaiting
      ? Boolean(survey.openingsBy(pid, file)?.length)
      : Trace.ofFlock(file, pid).isKeptBy(survey, pid) === true ||
        Trace.ofFlock(file, pid).keepers(survey).length > 0;
  const confirmed = doubtful.filter(isOfThisFile);
  const listed = [...certain, ...confirmed];
  const writerPid = listed.find(({ isWaiting, shared }) => !isWaiting && !shared)?.pid;
  if (writerPid !== undefined)
    lastWriters.remember(String(file.ino), { pid: writerPid, isIdle: true });
  const takerIn = (pid: number): number => (seesOpenFiles() ? Math.max(0, pid) : 0);
  return {
    held: listed
      .filter(({ isWaiting }) => !isWaiting)
      .map(({ pid, shared }) => ({ trace: Trace.ofFlock(file, pid), taker: takerIn(pid), shared })),
    waiting: listed.filter(({ isWaiting }) => isWaiting).map(({ pid }) => takerIn(pid)),
    isComplete: seesAllProcesses() && confirmed.length === doubtful.length,
  };
}

/** For a table that shows no holder and may hide one. A file that nobody has open is not locked. */
export function unlistedFlocks(lock: NativeLock, survey: Survey): Flocks {
  if (isOnlyOpener(lock.descriptors()[0]!)) return { held: [], waiting: [], isComplete: true };
  return { ...UNKNOWN_FLOCKS, held: searchFlocks(survey, lock.identity()) };
}

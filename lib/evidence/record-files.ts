// Reading holder records; docs/formats.md has the format. They have fixed names, so that finding
// them never lists the folder.
import { existsSync, type BigIntStats } from 'node:fs';
import { isRangeLocked, type Holder, type Range, type Steps } from '../core';
import { isSameFile, READ_PLAIN_FILE, type Disk } from '../disk';

export const RECORD_VERSION = 1;
const SLOTS = 32;
const LARGEST_RECORD = 8192;

/** A live holder locks this byte of its record: past the text, since Windows' locks bar reading. */
export const LIFE_BYTE: Range = { start: 2 ** 30, length: 1 };

export interface FoundRecord {
  path: string;
  stats: BigIntStats;
  isLive: boolean;
  /** Undefined if the record is unfinished, damaged or of a newer version. */
  holder: Holder | undefined;
  shared: boolean;
  /** The process that took the lock, if it is not the holder: a job's `kernlock run`. */
  wrapperPid: unknown;
}

/** Beside the real file, so that all spellings of a lock find the same records. */
export function* recordPaths(disk: Disk, file: string): Steps<string[]> {
  const first = `${(yield* disk.attempt([], 'realpath', file)) ?? file}.kernlock-holder`;
  return Array.from({ length: SLOTS }, (_, slot) => (slot === 0 ? first : `${first}.${slot}`));
}

function parse(text: string): Pick<FoundRecord, 'holder' | 'shared' | 'wrapperPid'> {
  let fields: Record<string, unknown> | null = null;
  try {
    fields = JSON.parse(text.trim()) as Record<string, unknown> | null;
  } catch {
    // Evidence that can't be read is no evidence.
  }
  if (fields?.v !== RECORD_VERSION) return { holder: undefined, shared: false, wrapperPid: 0 };
  const holder: Holder = {};
  if (Number.isSafeInteger(fields.pid)) holder.pid = fields.pid as number;
  for (const name of ['hostname', 'label', 'since'] as const) {
    const value = fields[name];
    if (typeof value === 'string') holder[name] = value;
  }
  return { holder, shared: fields.shared === true, wrapperPid: fields.wrapperPid };
}

// A holder locks its record before it writes, and removes it before it unlocks. So one that has
// text, then has no lock, then still has its name, is a dead holder's.
function* read(disk: Disk, path: string): Steps<FoundRecord | undefined> {
  const fd = yield* disk.attempt([], 'open', path, READ_PLAIN_FILE);
  if (fd === undefined) return undefined;
  try {
    const stats = yield* disk.call('fstat', fd, { bigint: true });
    if (!stats.isFile()) return undefined;
    const text = yield* disk.head(fd, LARGEST_RECORD);
    const isLive = text !== '' && (yield* isRangeLocked(disk.caller, fd, LIFE_BYTE));
    if (!isLive && !isSameFile(yield* disk.look(path), stats)) return undefined;
    return { path, stats, isLive, ...parse(text) };
  } finally {
    yield* disk.attempt([], 'close', fd);
  }
}

function* mayExist(disk: Disk, path: string): Steps<boolean> {
  if (disk.local) return existsSync(path);
  const options = { bigint: true, throwIfNoEntry: false } as const;
  return (yield* disk.attempt(['ENOENT', 'ENAMETOOLONG'], 'lstat', path, options)) !== undefined;
}

export function* findRecords(disk: Disk, paths: string[]): Steps<FoundRecord[]> {
  const records: FoundRecord[] = [];
  for (const path of paths) {
    const exists = yield* mayExist(disk, path);
    const found = exists ? yield* read(disk, path) : undefined;
    if (found) records.push(found);
  }
  return records;
}

/** Of several that died, the last to get the lock. */
export function latestHolder(records: FoundRecord[]): Holder | undefined {
  const holders = records.flatMap(({ holder }) => holder ?? []);
  return holders.toSorted((one, other) => ((one.since ?? '') < (other.since ?? '') ? 1 : -1))[0];
}

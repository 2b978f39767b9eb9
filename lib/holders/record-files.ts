// Reading holder records; docs/formats.md has the format. They have fixed names, so that finding
// them never lists the folder.
import { existsSync, type BigIntStats } from 'node:fs';
import {
  isRangeLocked,
  isSameFile,
  READ_PLAIN_FILE,
  type Files,
  type Holder,
  type Range,
  type Steps,
} from '../system';

export const RECORD_VERSION = 1;
const MOST_RECORDS = 32;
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
export function* recordPaths(files: Files, file: string): Steps<string[]> {
  const first = `${(yield* files.attempt([], 'realpath', file)) ?? file}.kernlock-holder`;
  return Array.from({ length: MOST_RECORDS }, (_, i) => (i === 0 ? first : `${first}.${i}`));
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
function* read(files: Files, path: string): Steps<FoundRecord | undefined> {
  const fd = yield* files.attempt([], 'open', path, READ_PLAIN_FILE);
  if (fd === undefined) return undefined;
  try {
    const stats = yield* files.call('fstat', fd, { bigint: true });
    if (!stats.isFile()) return undefined;
    const text = yield* files.head(fd, LARGEST_RECORD);
    const isLive = text !== '' && (yield* isRangeLocked(files.deadline, fd, LIFE_BYTE));
    if (!isLive && !isSameFile(yield* files.look(path), stats)) return undefined;
    return { path, stats, isLive, ...parse(text) };
  } finally {
    yield* files.attempt([], 'close', fd);
  }
}

function* mayExist(files: Files, path: string): Steps<boolean> {
  if (files.volume.isLocal) return existsSync(path);
  const options = { bigint: true, throwIfNoEntry: false } as const;
  return (yield* files.attempt(['ENOENT', 'ENAMETOOLONG'], 'lstat', path, options)) !== undefined;
}

export function* findRecords(files: Files, paths: string[]): Steps<FoundRecord[]> {
  const records: FoundRecord[] = [];
  for (const path of paths) {
    const exists = yield* mayExist(files, path);
    const found = exists ? yield* read(files, path) : undefined;
    if (found) records.push(found);
  }
  return records;
}

/** Of several that died, the last to get the lock. */
export function latestHolder(records: FoundRecord[]): Holder | undefined {
  const holders = records.flatMap(({ holder }) => holder ?? []);
  return holders.toSorted((one, other) => ((one.since ?? '') < (other.since ?? '') ? 1 : -1))[0];
}

// Linux lists flock holders only in /proc/locks.
import { closeSync, openSync, read, readFileSync } from 'node:fs';
import { hasLackedThreads, now, type Deadline, type Steps } from '../system';

/** The read may queue behind the program's own work in libuv's pool. Then it is done here. */
const PATIENCE_MS = 250;
const CHUNK_BYTES = 65_536;

const ALMOST_A_PAGE = 3800;

export interface ListedLock {
  device: string;
  shared: boolean;
  pid: number;
  isWaiting: boolean;
}

export type Table = Map<string, ListedLock[]>;

/** The kernel gives a page at a time, and skips a line if an earlier lock ends between two pages. */
function mayLackLines(text: string | undefined): boolean {
  return text !== undefined && text.length > ALMOST_A_PAGE;
}

function parse(text: string): Table {
  const table: Table = new Map();
  const line = /^\d+: +(-> )?FLOCK +\w+ +(READ|WRITE) +(-?\d+) (\w+):(\w+):(\d+) /gm;
  for (const [, arrow, kind, pid, major = '', minor = '', inode = ''] of text.matchAll(line)) {
    const device = `${parseInt(major, 16)}:${parseInt(minor, 16)}`;
    const locks = table.get(inode) ?? [];
    locks.push({
      device,
      shared: kind === 'READ',
      pid: Number(pid),
      isWaiting: arrow !== undefined,
    });
    table.set(inode, locks);
  }
  return table;
}

interface Reading {
  sleepers: Deadline[];
  isDone: boolean;
  table?: Table | undefined;
}

// A read stalls for milliseconds in the kernel, so it is off the event loop, and shared. Nobody
// joins one that has begun: it might predate the lock that they ask about.
let current: Reading | undefined;
let next: Reading | undefined;

let chunk: Buffer | undefined;

/** Only the reads stall, so only they go to libuv's pool: `readFile` would make three trips more. */
function readOnce(then: (text: string | undefined) => void): void {
  let fd: number;
  try {
    fd = openSync('/proc/locks', 'r');
  } catch {
    return then(undefined);
  }
  const buffer = (chunk ??= Buffer.allocUnsafeSlow(CHUNK_BYTES));
  const readOn = (text: string): void =>
    read(fd, buffer, 0, CHUNK_BYTES, null, (error, length) => {
      if (!error && length > 0) return readOn(text + buffer.toString('latin1', 0, length));
      closeSync(fd);
      then(error ? undefined : text);
    });
  readOn('');
}

function readText(then: (text: string | undefined) => void): void {
  readOnce((text) =>
    mayLackLines(text) ? readOnce((more = '') => then(text + more)) : then(text),
  );
}

function startReading(): void {
  const reading = (current = next);
  next = undefined;
  if (!reading) return;
  readText((text) => {
    reading.isDone = true;
    if (text !== undefined) reading.table = parse(text);
    for (const deadline of reading.sleepers) deadline.wake();
    startReading();
  });
}

function readTableSync(): Table | undefined {
  try {
    const text = readFileSync('/proc/locks', 'utf8');
    return parse(mayLackLines(text) ? text + readFileSync('/proc/locks', 'utf8') : text);
  } catch {
    return undefined;
  }
}

export function* readTable(deadline: Deadline): Steps<Table | undefined> {
  if (deadline.sync || hasLackedThreads()) return readTableSync();
  const reading = (next ??= { sleepers: [], isDone: false });
  reading.sleepers.push(deadline);
  if (!current) startReading();
  const limit = now() + PATIENCE_MS;
  while (!reading.isDone && now() < limit) yield deadline.sleep(limit);
  if (!reading.isDone) {
    if (next === reading) next = undefined;
    reading.table = readTableSync();
    reading.isDone = true;
  }
  return reading.table;
}

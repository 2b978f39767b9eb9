// Linux lists flock holders only in /proc/locks.
import { readFile, readFileSync } from 'node:fs';
import { hasLackedThreads, now, type Deadline, type Steps } from '../system';

/** The read may queue behind the program's own work in libuv's pool. Then it is done here. */
const PATIENCE_MS = 250;

export interface ListedLock {
  device: string;
  shared: boolean;
  pid: number;
  isWaiting: boolean;
}

export type Table = Map<string, ListedLock[]>;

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

function startReading(): void {
  const reading = (current = next);
  next = undefined;
  if (!reading) return;
  readFile('/proc/locks', 'latin1', (error, text) => {
    reading.isDone = true;
    if (!error) reading.table = parse(text);
    for (const deadline of reading.sleepers) deadline.wake();
    startReading();
  });
}

function readTableSync(): Table | undefined {
  try {
    return parse(readFileSync('/proc/locks', 'latin1'));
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

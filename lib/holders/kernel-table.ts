// Linux lists flock holders only in /proc/locks.
import { readFile, readFileSync } from 'node:fs';
import { deviceName, mounts, now, type Deadline, type NativeLock, type Steps } from '../system';

/** The read may queue behind the program's own work in libuv's pool. Then it is done here. */
const PATIENCE_MS = 250;

export interface ListedLock {
  device: string;
  shared: boolean;
  pid: number;
}

type Table = Map<string, ListedLock[]>;

function parse(text: string): Table {
  const table: Table = new Map();
  const holding = /^\d+: FLOCK +\w+ +(READ|WRITE) +(-?\d+) (\w+):(\w+):(\d+) /gm;
  for (const [, kind, pid, major = '', minor = '', inode = ''] of text.matchAll(holding)) {
    const device = `${parseInt(major, 16)}:${parseInt(minor, 16)}`;
    const locks = table.get(inode) ?? [];
    locks.push({ device, shared: kind === 'READ', pid: Number(pid) });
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

function* readTable(deadline: Deadline): Steps<Table | undefined> {
  if (deadline.sync) return readTableSync();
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

/** On Btrfs and overlayfs the table names the mount's device, which is not the one in stat. */
function mountDevice(lock: NativeLock): string | undefined {
  const facts = readFileSync(`/proc/self/fdinfo/${lock.descriptors()[0]}`, 'latin1');
  const mountId = /^mnt_id:\s*(\d+)/m.exec(facts)?.[1];
  return mounts().find((mount) => mount.id === mountId)?.device;
}

/** The flock locks on a probed file, or undefined where they can't be listed. */
export function* listedLocks(
  deadline: Deadline,
  lock: NativeLock,
): Steps<ListedLock[] | undefined> {
  const { dev, ino } = lock.identity();
  if (process.platform !== 'linux' || ino === 0n) return undefined;
  const table = yield* readTable(deadline);
  const locks = table && (table.get(String(ino)) ?? []);
  if (!locks || locks.every(({ device }) => device === deviceName(dev))) return locks;
  const devices = [deviceName(dev), mountDevice(lock)];
  return locks.filter(({ device }) => devices.includes(device));
}

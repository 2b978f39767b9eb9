// Linux lists flock holders only in /proc/locks.
import { readFile, readFileSync } from 'node:fs';
import { deviceName, mounts, native, now, type Caller, type LockId, type Steps } from '../core';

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
  callers: Caller[];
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
    for (const caller of reading.callers) caller.wake();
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

function* readTable(caller: Caller): Steps<Table | undefined> {
  if (caller.sync) return readTableSync();
  const reading = (next ??= { callers: [], isDone: false });
  reading.callers.push(caller);
  if (!current) startReading();
  const limit = now() + PATIENCE_MS;
  while (!reading.isDone && now() < limit) yield caller.sleep(limit);
  if (!reading.isDone) {
    if (next === reading) next = undefined;
    reading.table = readTableSync();
    reading.isDone = true;
  }
  return reading.table;
}

/** On Btrfs and overlayfs the table names the mount's device, which is not the one in stat. */
function mountDevice(id: LockId): string | undefined {
  const facts = readFileSync(`/proc/self/fdinfo/${native.descriptors(id)[0]}`, 'latin1');
  const mountId = /^mnt_id:\s*(\d+)/m.exec(facts)?.[1];
  return mounts().find((mount) => mount.id === mountId)?.device;
}

/** The flock locks on a probed file, or undefined where they can't be listed. */
export function* listedLocks(caller: Caller, id: LockId): Steps<ListedLock[] | undefined> {
  const { dev, ino } = native.identity(id);
  if (process.platform !== 'linux' || ino === 0n) return undefined;
  const table = yield* readTable(caller);
  const locks = table && (table.get(String(ino)) ?? []);
  if (!locks || locks.every(({ device }) => device === deviceName(dev))) return locks;
  const devices = [deviceName(dev), mountDevice(id)];
  return locks.filter(({ device }) => devices.includes(device));
}

// The system's processes, with no help from `ps`, which a sandbox or a slim image may lack.
import { readdirSync, readFileSync } from 'node:fs';
import { processCalls } from './addon';

export interface ProcessRow {
  pid: number;
  /** Windows keeps the pid of a parent that has ended, which a younger process may have by now. */
  parent: number;
  /** 0 on Windows. */
  group: number;
  isStopped: boolean;
  isZombie: boolean;
  /**
   * With the pid, it names one process for good. Clock ticks since boot on Linux, microseconds since
   * 1970 elsewhere, and 0 if this user may not know.
   */
  startedAt: number;
}

function fromProc(pid: number): ProcessRow[] {
  let stat: string;
  try {
    stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  } catch {
    return []; // It has just ended.
  }
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const field = (number: number): number => Number(fields[number - 3]); // As proc(5) counts them.
  const isStopped = fields[0] === 'T' || fields[0] === 't';
  // A process whose first thread has ended shows as a zombie while its others run.
  const isZombie = (fields[0] === 'Z' || fields[0] === 'X') && field(20) <= 1;
  return [{ pid, parent: field(4), group: field(5), isStopped, isZombie, startedAt: field(22) }];
}

function fromAddon(only: number): ProcessRow[] {
  return processCalls()
    .listProcesses(only)
    .map(([pid, parent, group, stopped, zombie, startedAt]) => ({
      pid,
      parent,
      group,
      isStopped: stopped === 1,
      isZombie: zombie === 1,
      startedAt,
    }));
}

export function processTable(): ProcessRow[] {
  if (process.platform !== 'linux') return fromAddon(0);
  return readdirSync('/proc').map(Number).filter(Number.isInteger).flatMap(fromProc);
}

export function processRow(pid: number): ProcessRow | undefined {
  if (pid <= 0) return undefined;
  return (process.platform === 'linux' ? fromProc(pid) : fromAddon(pid))[0];
}

import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

export interface ProcessRow {
  pid: number;
  parent: number;
  group: number;
  isZombie: boolean;
}

function row(pid: string, [state = '', parent, group]: string[]): ProcessRow {
  return { pid: +pid, parent: Number(parent), group: Number(group), isZombie: state[0] === 'Z' };
}

function fromProc(pid: string): ProcessRow[] {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    return [row(pid, stat.slice(stat.lastIndexOf(')') + 2).split(' '))];
  } catch {
    return []; // It has just ended.
  }
}

export function processTable(): ProcessRow[] {
  if (process.platform === 'linux') {
    return readdirSync('/proc')
      .filter((name) => /^\d+$/.test(name))
      .flatMap(fromProc);
  }
  const columns = ['pid', 'state', 'ppid', 'pgid', 'comm'].flatMap((name) => ['-o', `${name}=`]);
  return execFileSync('/bin/ps', ['-ax', ...columns], { encoding: 'latin1', maxBuffer: Infinity })
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .filter(
      ([, , parent, , name]) => name && !(name === '/bin/ps' && Number(parent) === process.pid),
    )
    .map(([pid = '', ...rest]) => row(pid, rest));
}

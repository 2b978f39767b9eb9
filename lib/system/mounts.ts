import { readFileSync } from 'node:fs';
import { LockError } from './errors';

export interface Mount {
  id: string;
  /** As `major:minor`, in decimal. */
  device: string;
  options: string[];
}

/** Linux only. Reading this asks no server. */
export function mounts(): Mount[] {
  let table: string;
  try {
    table = readFileSync('/proc/self/mountinfo', 'latin1');
  } catch {
    return [];
  }
  return table.split('\n').map((line) => {
    const fields = line.split(' ');
    return {
      id: fields[0] ?? '',
      device: fields[2] ?? '',
      options: fields.at(-1)?.split(',') ?? [],
    };
  });
}

/** A Linux device number as `major:minor`. */
export function deviceName(dev: bigint): string {
  return `${(dev >> 8n) & 0xfffn}:${(dev & 0xffn) | ((dev >> 12n) & 0xffffff00n)}`;
}

const LOCAL_ONLY = {
  file: ['nolock', 'local_lock=all', 'local_lock=flock', 'nobrl', 'localflock', 'localflocks'],
  range: ['nolock', 'local_lock=all', 'local_lock=posix', 'nobrl', 'localflock', 'localflocks'],
};

/** The option of a shared mount under which every machine gets the lock, and the kernel says nothing. */
export function localOnlyOption(dev: bigint, kind: 'file' | 'range'): string | undefined {
  if (process.platform !== 'linux') return undefined;
  const device = deviceName(dev);
  const options = mounts().find((mount) => mount.device === device)?.options ?? [];
  return LOCAL_ONLY[kind].find((name) => options.includes(name));
}

export function refuseLocalOnlyMount(dev: bigint, kind: 'file' | 'range', path: string): void {
  const option = localOnlyOption(dev, kind);
  if (option === undefined) return;
  throw new LockError(
    'ENOLCK',
    path,
    `it is on a shared mount whose option "${option}" keeps locks to this machine. Mount it without that option, or keep the lock file on a local disk`,
  );
}

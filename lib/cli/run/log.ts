import { closeSync, fstatSync, openSync, statSync, writeSync } from 'node:fs';
import { codeOf, printable, quote, type Holder } from '../../system';
import { warn } from '../output';
import type { RunOptions } from './options';

/** The part of a log line that depends on how the run went: see docs/formats.md. */
export interface Outcome {
  status: 'ok' | 'failed' | 'timed_out' | 'skipped_locked' | 'skipped_stopped';
  pid?: number | undefined;
  exitCode?: number;
  signal?: string | undefined;
  /** The code of a lock that failed. */
  error?: string;
  slot?: number | undefined;
  killed?: number | undefined;
  waitedMs: number;
  ranMs?: number;
  holders?: Holder[] | undefined;
  abandoned?: Holder | undefined;
}

/** One write to a file that is open for appending, so that lines of concurrent runs never mix. */
export function appendLog({ log, files, lock }: RunOptions, outcome: Outcome): void {
  if (log === undefined) return;
  const { status, pid = process.pid, ...rest } = outcome;
  const file = files.length > 1 ? files : files[0];
  const entry = { v: 1, ts: new Date().toISOString(), status, lock: file, label: lock.label, pid };
  const line = Buffer.from(`${printable(JSON.stringify({ ...entry, ...rest }))}\n`);
  try {
    const fd = openSync(log, 'a');
    const written = writeSync(fd, line);
    closeSync(fd);
    if (written < line.length) warn(`can't write the log ${quote(log)}: the disk is full`);
  } catch (error) {
    warn(`can't write the log ${quote(log)}: ${codeOf(error)}`);
  }
}

/** Whether a write to the log can wait for ever on its reader. */
export function isLogPipe({ log }: RunOptions): boolean {
  try {
    return log !== undefined && statSync(log).isFIFO();
  } catch {
    return false;
  }
}

/** Whether the log is reached through this descriptor, as /dev/stdout is. */
export function leadsToLog({ log }: RunOptions, fd: number): boolean {
  try {
    if (log === undefined) return false;
    const [file, open] = [statSync(log), fstatSync(fd)];
    return file.ino === open.ino;
  } catch {
    return false;
  }
}

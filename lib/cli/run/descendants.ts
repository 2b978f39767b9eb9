// Finding and ending what a job has started. Browsers leave their process group, so on Linux the
// wrapper adopts orphans, and on Windows a job object lists them. macOS has neither: there it
// finds the job's descendants, and the orphans that stayed in its group.
import { closeSync, openSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { isAlive, isWindows, processCalls, processTable, now, Status } from '../../system';
import { warn } from '../output';
import type { SignalRelay } from './signals';

const POLL_MS = 20;
/** Past this, a process that KILL has not ended is another user's, or stuck on a disk. */
const UNKILLABLE_MS = 5000;

function hasTerminal(): boolean {
  try {
    closeSync(openSync('/dev/tty', 'r'));
    return true;
  } catch {
    return false;
  }
}

function signalAll(pids: number[], signal: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has ended, or it will be reported as unkillable.
    }
  }
}

/** Create it before the job starts. */
export class Descendants {
  /** Where orphans can't be kept, a job with no terminal to lose gets a group of its own. */
  readonly needsOwnGroup: boolean;
  private readonly keepsOrphans: boolean = processCalls().keepDescendants(true) === Status.Ok;
  private seen: Set<number> = new Set();
  /** Children from before the job, such as the `tee` of a shell that then ran `exec kernlock`. */
  private strangers: number[] = [];

  constructor(private readonly relay: SignalRelay) {
    this.needsOwnGroup = !this.keepsOrphans && !isWindows && !hasTerminal();
    if (isWindows) return;
    this.strangers = this.list();
    this.seen.clear();
    process.on('SIGCHLD', () => this.reap());
  }

  /** TERM, then KILL after `killAfterMs`. Resolves when none is left. */
  async end(killAfterMs: number): Promise<void> {
    const killAt = now() + killAfterMs;
    const asked = new Set<number>();
    for (let pids = this.list(); pids.length > 0; pids = this.list()) {
      // While the job lives, what it starts on TERM is its clean-up, and is let be.
      if (asked.size === 0 || !pids.includes(this.relay.job?.pid ?? 0)) {
        const unasked = pids.filter((pid) => !asked.has(pid));
        for (const pid of unasked) asked.add(pid);
        signalAll(unasked, 'SIGTERM');
        if (!isWindows) signalAll(unasked, 'SIGCONT');
      }
      if (now() >= killAt + UNKILLABLE_MS) return warn(`can't end process ${pids.join(', ')}`);
      if (now() >= killAt) signalAll(pids, 'SIGKILL');
      await pause(POLL_MS);
    }
    this.reap();
  }

  private reap(): void {
    const { job, helperPids } = this.relay;
    processCalls().reapOrphans(Int32Array.from([job?.pid ?? 0, ...helperPids]));
    this.strangers = this.strangers.filter(isAlive);
  }

  private list(): number[] {
    if (isWindows) return processCalls().keptDescendants();
    const table = processTable().filter(({ pid }) => !this.strangers.includes(pid));
    const { job, helperPids } = this.relay;
    const isStray = (parent: number, group: number): boolean =>
      !this.keepsOrphans && parent === 1 && (group === job?.pid || group === process.pid);
    const found = new Set([process.pid]);
    for (let known = 0; known < found.size;) {
      known = found.size;
      for (const { pid, parent, group } of table) {
        if (found.has(parent) || this.seen.has(pid) || isStray(parent, group)) found.add(pid);
      }
    }
    const pids = table
      .filter(({ pid, isZombie }) => found.has(pid) && !isZombie)
      .map(({ pid }) => pid)
      .filter((pid) => pid !== process.pid && !helperPids.includes(pid));
    this.seen = new Set(pids);
    return pids;
  }
}

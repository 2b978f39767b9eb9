// Finding and ending what a job has started. Browsers leave their process group, so on Linux the
// wrapper adopts orphans, and on Windows a job object lists them. macOS has neither: there it
// finds the job's descendants, and the orphans that kept its group or its environment.
import { closeSync, openSync } from 'node:fs';
import { basename } from 'node:path';
import {
  isAlive,
  isWindows,
  processCalls,
  processTable,
  now,
  quote,
  Status,
  type ProcessRow,
} from '../../system';
import { reapChildren, signalAll } from '../children';
import { launchOf, toBytes, toText } from '../launch';
import { warn } from '../output';
import type { SignalRelay } from './signals';

const POLL_MS = 20;
/** A leftover may be a filter that is still writing the job's output. */
const GRACE_MS = 2000;
const MOST_NAMED = 10;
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

const pause = (): Promise<void> => new Promise((resolve) => setTimeout(resolve, POLL_MS));

function describe(pid: number): string {
  const program = launchOf(pid)?.words[0];
  return program ? `${quote(basename(toText(program)).slice(0, 60))} (pid ${pid})` : `pid ${pid}`;
}

/** Create it before the job starts. */
export class Descendants {
  /** Where orphans can't be kept, a job with no terminal to lose gets a group of its own. */
  readonly needsOwnGroup: boolean;
  private readonly keepsOrphans: boolean = processCalls().keepDescendants(true) === Status.Ok;
  private seen: Set<number> = new Set();
  /** Children from before the job, such as the `tee` of a shell that then ran `exec kernlock`. */
  private strangers: number[] = [];

  /** `held` is the job's KERNLOCK_HELD, which no other run has. */
  constructor(
    private readonly relay: SignalRelay,
    private readonly held: string,
  ) {
    this.needsOwnGroup = !this.keepsOrphans && !isWindows && !hasTerminal();
    if (isWindows) return;
    this.strangers = this.list();
    this.seen.clear();
    process.on('SIGCHLD', () => this.reap());
  }

  /** Ends those that outlast the grace, says so, and gives their number. */
  async endLeftovers(killAfterMs: number): Promise<number> {
    const graceEnds = now() + GRACE_MS;
    let pids = this.list();
    for (; pids.length > 0 && now() < graceEnds; pids = this.list()) await pause();
    const names = new Map(pids.slice(0, MOST_NAMED).map((pid) => [pid, describe(pid)]));
    const ended = pids.length > 0 ? await this.end(killAfterMs) : [];
    if (ended.length === 0) return 0;
    const named = ended.slice(0, MOST_NAMED).map((pid) => names.get(pid) ?? `pid ${pid}`);
    const others = ended.length > MOST_NAMED ? ` and ${ended.length - MOST_NAMED} more` : '';
    warn(`ended what the job left running: ${named.join(', ')}${others}`);
    return ended.length;
  }

  /** TERM, then KILL after `killAfterMs`. Resolves when none is left, to those that it ended. */
  async end(killAfterMs: number): Promise<number[]> {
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
      if (now() >= killAt + UNKILLABLE_MS) {
        warn(`can't end process ${pids.join(', ')}`);
        return [...asked].filter((pid) => !pids.includes(pid));
      }
      if (now() >= killAt) signalAll(pids, 'SIGKILL');
      await pause();
    }
    this.reap();
    return [...asked];
  }

  private reap(): void {
    if (!isWindows) reapChildren();
    this.strangers = this.strangers.filter(isAlive);
  }

  /** Whether it is an orphan of the job's that the system gave to its first process. */
  private isStray({ pid, parent, group }: ProcessRow): boolean {
    const { job } = this.relay;
    if (this.keepsOrphans || parent !== 1) return false;
    if (group === job?.pid || group === process.pid) return true;
    // Without the closing bracket, since a run inside this one adds to the list.
    const start = toBytes(`KERNLOCK_HELD=${this.held.slice(0, -1)}`);
    return (
      job !== undefined &&
      launchOf(pid)?.variables.some((entry) => entry.startsWith(start)) === true
    );
  }

  private list(): number[] {
    if (isWindows) return processCalls().keptDescendants();
    const table = processTable().filter(({ pid }) => !this.strangers.includes(pid));
    const { helperPids } = this.relay;
    const known = table.filter((row) => this.seen.has(row.pid) || this.isStray(row));
    const found = new Set([process.pid, ...known.map(({ pid }) => pid)]);
    for (let size = 0; size < found.size;) {
      size = found.size;
      for (const { pid, parent } of table) if (found.has(parent)) found.add(pid);
    }
    const pids = table
      .filter(({ pid, isZombie }) => found.has(pid) && !isZombie)
      .map(({ pid }) => pid)
      .filter((pid) => pid !== process.pid && !helperPids.includes(pid));
    this.seen = new Set(pids);
    return pids;
  }
}

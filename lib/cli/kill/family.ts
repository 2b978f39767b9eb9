import { isWindows, processRow, processTable, type ProcessRow } from '../../system';

function isSame(one: ProcessRow, other: ProcessRow | undefined): other is ProcessRow {
  return other?.startedAt === one.startedAt && !other.isZombie;
}

/** Some processes and all that they start. Each is known by its start time too, since pids recur. */
export class Family {
  private members: Map<number, ProcessRow> = new Map();

  add(rows: ProcessRow[]): void {
    for (const row of rows) if (row.pid !== process.pid) this.members.set(row.pid, row);
  }

  /** Takes in new children, and gives those that live. An orphan stays a member. */
  refresh(): ProcessRow[] {
    const table = processTable().filter(({ pid, isZombie }) => pid !== process.pid && !isZombie);
    const children = new Map<number, ProcessRow[]>();
    const living = new Map<number, ProcessRow>();
    for (const row of table) {
      if (!children.get(row.parent)?.push(row)) children.set(row.parent, [row]);
      if (isSame(row, this.members.get(row.pid))) living.set(row.pid, row);
    }
    for (const parent of living.values()) {
      for (const child of children.get(parent.pid) ?? []) {
        // Windows keeps a dead parent's pid, so an older process is no child of this one.
        if (!isWindows || child.startedAt >= parent.startedAt) living.set(child.pid, child);
      }
    }
    this.members = living;
    return [...living.values()];
  }
}

/** False if this user may not. A process that has ended needs no signal. */
export function signal(row: ProcessRow, name: NodeJS.Signals): boolean {
  try {
    if (isSame(row, processRow(row.pid))) process.kill(row.pid, name);
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}

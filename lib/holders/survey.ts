// One look at the system's locks and processes. Each part is read when it is first needed, and then
// serves every lock that is inspected with it.
import {
  openFilesOf,
  processRow,
  processTable,
  seesOpenFiles,
  type Deadline,
  type Identity,
  type OpenFile,
  type ProcessRow,
  type Steps,
} from '../system';
import { readTable, type Table } from './kernel-table';

export interface Opened extends OpenFile {
  pid: number;
}

type ByInode = Map<bigint, Opened[]>;

function byInode(openings: Opened[]): ByInode {
  const index: ByInode = new Map();
  for (const opening of openings) {
    if (!index.get(opening.ino)?.push(opening)) index.set(opening.ino, [opening]);
  }
  return index;
}

function select(index: ByInode, { dev, ino }: Identity): Opened[] {
  return index.get(ino)?.filter((opening) => opening.dev === dev) ?? [];
}

export class Survey {
  private table: [Table | undefined] | undefined;
  private readonly rows: Map<number, ProcessRow | undefined> = new Map();
  private readonly files: Map<number, ByInode | undefined> = new Map();
  private all: { deleted: Map<string, Map<bigint, Identity>>; index: ByInode } | undefined;

  /** An error message needs no waiters, and is not worth a search of every process. */
  constructor(readonly isThorough: boolean = true) {}

  /** False only if a listing has shown that the lock has no records. `file` is absolute. */
  mayHaveRecords(_file: string): boolean {
    return true;
  }

  *kernelTable(deadline: Deadline): Steps<Table | undefined> {
    return (this.table ??= [yield* readTable(deadline)])[0];
  }

  /** Undefined if it has ended. */
  process(pid: number): ProcessRow | undefined {
    if (!this.rows.has(pid)) this.rows.set(pid, processRow(pid));
    const row = this.rows.get(pid);
    return row?.isZombie ? undefined : row;
  }

  /** Undefined if the process has ended, or this user may not know. */
  openingsBy(pid: number, file: Identity): Opened[] | undefined {
    const index = this.filesOf(pid);
    return index && select(index, file);
  }

  openingsOf(file: Identity): Opened[] {
    return select(this.search().index, file);
  }

  /** The files that were deleted from this real path, and are still open. */
  deletedAt(path: string): Identity[] {
    return [...(this.search().deleted.get(path)?.values() ?? [])];
  }

  /** The real paths of all such files. */
  deletedPaths(): string[] {
    return [...this.search().deleted.keys()];
  }

  private filesOf(pid: number): ByInode | undefined {
    if (!this.files.has(pid)) {
      const found = openFilesOf(pid)?.map((file) => ({ ...file, pid }));
      this.files.set(pid, found && byInode(found));
    }
    return this.files.get(pid);
  }

  private search(): NonNullable<Survey['all']> {
    if (this.all) return this.all;
    // Rows come before files: a pid that is reused in between then fails a later check of its row.
    const rows = seesOpenFiles() ? processTable() : [];
    for (const row of rows) if (!this.rows.get(row.pid)) this.rows.set(row.pid, row);
    const openings = rows.flatMap(({ pid }) => [...(this.filesOf(pid)?.values() ?? [])].flat());
    const deleted = new Map<string, Map<bigint, Identity>>();
    for (const { formerPath: path, dev, ino } of openings) {
      if (path) deleted.set(path, (deleted.get(path) ?? new Map()).set(ino, { dev, ino }));
    }
    return (this.all = { deleted, index: byInode(openings) });
  }
}

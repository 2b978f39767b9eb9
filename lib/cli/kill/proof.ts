// Showing which processes hold a lock, by what they have open.
import { fstatSync, openSync } from 'node:fs';
import { hostname } from 'node:os';
import { Survey, Trace } from '../../holders';
import type { Findings } from '../../lock';
import { isSameFile, isWindows, READ_PLAIN_FILE, type ProcessRow } from '../../system';

type HolderRecord = Findings['records'][number];

/** The holds that one look at a lock has found. A later holder's is never among them. */
export class Holds {
  /** The `kernlock run`s among the holders. Each ends by itself with its job, and logs the run. */
  readonly wrappers: Set<number>;
  /** Whether some hold has no keeper that can be shown. */
  readonly isAnyHidden: boolean;
  readonly keepers: ProcessRow[];
  private readonly traces: Trace[];

  constructor({ records, flocks }: Findings, survey: Survey, isLocal: boolean) {
    const pinned = records.map((record) =>
      pin(record) ? Trace.ofRecord(record.stats) : undefined,
    );
    const recorded = records.map((record, i) =>
      isWindows ? writerOf(record, survey, isLocal) : (pinned[i]?.keepers(survey) ?? []),
    );
    // If the writer has left during the look, a flock that was seen may be the next holder's.
    const mayBeOver = records.some(({ shared }, i) => !shared && recorded[i]!.length === 0);
    // macOS shows only who has ever locked the file: XNU's sys_flock never clears FWASLOCKED.
    const proven = process.platform === 'linux' && !mayBeOver ? flocks : [];
    const unrecorded = proven.map(({ trace, taker }) =>
      trace.isOfOneHold
        ? trace.keepers(survey)
        : [taker].filter((pid) => trace.isKeptBy(survey, pid)),
    );
    const kept = [...recorded, ...unrecorded];
    this.keepers = kept.flat().flatMap((pid) => survey.process(pid) ?? []);
    this.isAnyHidden =
      kept.length === 0 || proven.length < flocks.length || kept.some((pids) => pids.length === 0);
    this.wrappers = new Set(
      records.flatMap(({ wrapperPid }, i) => recorded[i]!.filter((pid) => pid === wrapperPid)),
    );
    const takersKnown = proven.filter(({ trace, taker }) => trace.isOfOneHold && taker > 0);
    this.traces = [
      ...pinned.flatMap((trace) => trace ?? []),
      ...takersKnown.map(({ trace }) => trace),
    ];
  }

  /** Those that keep these holds now, such as an orphan that a holder left as it ended. */
  heirs(survey: Survey): ProcessRow[] {
    const pids = this.traces.flatMap((trace) => trace.keepers(survey));
    return pids.flatMap((pid) => survey.process(pid) ?? []);
  }
}

/**
 * Keeps a record open for good, since ext4 gives a freed inode number to the next file that anyone
 * makes. False if that may have happened already.
 */
function pin({ path, stats }: HolderRecord): boolean {
  try {
    if (isWindows) return false;
    const opened = fstatSync(openSync(path, READ_PLAIN_FILE), { bigint: true });
    return isSameFile(opened, stats) && opened.birthtimeNs === stats.birthtimeNs;
  } catch {
    return false;
  }
}

/** On Windows no process inherits a record, so while it is locked its writer lives and holds. */
function writerOf(
  { holder, wrapperPid }: HolderRecord,
  survey: Survey,
  isLocal: boolean,
): number[] {
  const row = survey.process(wrapperPid ?? holder?.pid ?? 0);
  if (!row || !isLocal || holder?.hostname !== hostname()) return [];
  return row.startedAt > 0 && row.startedAt / 1000 <= Date.parse(holder.since ?? '') + 1
    ? [row.pid]
    : [];
}

// Showing which processes hold a lock, by what they have open.
import { openSync } from 'node:fs';
import { hostname } from 'node:os';
import { Survey, Trace } from '../../holders';
import type { Findings } from '../../lock';
import { isWindows, READ_PLAIN_FILE, type ProcessRow } from '../../system';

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
    const recorded = records.map((record) =>
      isWindows ? writerOf(record, survey, isLocal) : Trace.ofRecord(record.stats).keepers(survey),
    );
    // macOS shows who has ever locked the file. That proves nothing if there are several.
    const isProof = process.platform === 'linux' || (flocks.length === 1 && records.length === 0);
    const proven = isProof ? flocks : [];
    const unrecorded = proven.map(({ trace, taker }) =>
      trace.isOfOneHold
        ? trace.keepers(survey)
        : [taker].filter((pid) => trace.isKeptBy(survey, pid)),
    );
    const kept = [...recorded, ...unrecorded];
    this.keepers = kept.flat().flatMap((pid) => survey.process(pid) ?? []);
    this.isAnyHidden = kept.length === 0 || kept.some((pids) => pids.length === 0);
    this.wrappers = new Set(
      records.flatMap(({ wrapperPid }, i) => recorded[i]!.filter((pid) => pid === wrapperPid)),
    );
    const takersKnown = flocks.filter(({ trace, taker }) => trace.isOfOneHold && taker > 0);
    this.traces = [
      ...records.filter(keepOpen).map(({ stats }) => Trace.ofRecord(stats)),
      ...takersKnown.map(({ trace }) => trace),
    ];
  }

  /** Those that keep these holds now, such as an orphan that a holder left as it ended. */
  heirs(): ProcessRow[] {
    const survey = new Survey();
    const pids = this.traces.flatMap((trace) => trace.keepers(survey));
    return pids.flatMap((pid) => survey.process(pid) ?? []);
  }
}

/** Or ext4 would give its inode number to the next holder's record. False if it has no heirs. */
function keepOpen({ path }: HolderRecord): boolean {
  try {
    return !isWindows && openSync(path, READ_PLAIN_FILE) >= 0;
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

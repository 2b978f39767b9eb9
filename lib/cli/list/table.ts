// The table that `list` prints: a row for each holder, within 80 columns.
import { hostname } from 'node:os';
import type { LockState } from '../../holders';
import { printable, type Holder } from '../../system';
import { ageOf, describeAge } from '../age';

export interface ListedLock extends LockState {
  path: string;
}

const WIDTH = 80;
const GAP = '  ';
const HEADINGS = ['FILE', 'STATE', 'LABEL', 'PID', 'AGE', 'WAITERS'];
const [FILE, LABEL] = [0, 2];
const NARROWEST = 12;
const LONGEST_HOST = 12;
const ELLIPSIS = '...';
const NONE = '-';

const WIDE =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{EPres}\u3000-\u303f\uff01-\uff60]/u;

/** How many columns a terminal gives the text. */
function widthOf(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length;
  let width = 0;
  for (const one of text) width += /[\p{Mn}\p{Cf}]/u.test(one) ? 0 : WIDE.test(one) ? 2 : 1;
  return width;
}

/** A path keeps its end, and other text its start. */
function shorten(text: string, width: number, keepsEnd: boolean = false): string {
  if (widthOf(text) <= width) return text;
  const characters = keepsEnd ? Array.from(text).toReversed() : Array.from(text);
  let room = width - ELLIPSIS.length;
  const kept = characters.filter((one) => (room -= widthOf(one)) >= 0);
  return keepsEnd ? ELLIPSIS + kept.toReversed().join('') : kept.join('') + ELLIPSIS;
}

function pidOf({ pid, hostname: host }: Holder): string {
  if (pid === undefined) return NONE;
  const isHere = host === undefined || host === hostname();
  return isHere ? String(pid) : `${pid}@${shorten(printable(host), LONGEST_HOST)}`;
}

function rowsOf({ path, locked, shared, holders, waiters, abandoned }: ListedLock): string[][] {
  const row = (state: string, holder: Holder): string[] => {
    const age = ageOf(holder);
    const shownAge = age === undefined ? NONE : describeAge(age);
    const label = printable(holder.label ?? NONE);
    return [printable(path), state, label, pidOf(holder), shownAge, String(waiters?.length ?? 0)];
  };
  const state = locked === null ? 'unknown' : !locked ? 'free' : shared ? 'shared' : 'held';
  const rows = holders.map((holder) => row(state, holder));
  if (rows.length === 0 && (locked || waiters)) rows.push(row(state, {}));
  return abandoned ? [...rows, row('abandoned', abandoned)] : rows;
}

export function table(locks: ListedLock[]): string {
  const rows = [HEADINGS, ...locks.flatMap(rowsOf)];
  const widths = HEADINGS.map((_, column) =>
    rows.reduce((most, row) => Math.max(most, widthOf(row[column]!)), 0),
  );
  // The label gives way first, since the file is what the next command needs.
  for (const column of [LABEL, FILE]) {
    const excess = widths.reduce((sum, width) => sum + GAP.length + width) - WIDTH;
    const width = widths[column]!;
    widths[column] = Math.min(width, Math.max(NARROWEST, width - excess));
  }
  const cell = (text: string, column: number): string => {
    const shown = shorten(text, widths[column]!, column === FILE);
    return shown + ' '.repeat(widths[column]! - widthOf(shown));
  };
  return rows.map((row) => row.map(cell).join(GAP).trimEnd()).join('\n');
}

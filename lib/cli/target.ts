// The lock that `status` and `kill` are asked about.
import { existsSync, readdirSync, statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { toInspectRequest, type Request } from '../api/options';
import { followLinks } from '../api/real-path';
import { slotFile } from '../api/slots';
import { Survey } from '../holders';
import { examine } from '../lock';
import { Deadline, quote, runSync } from '../system';
import { count, MOST, type Flag, type FlagTypes } from './flags';
import { reachable } from './launch';
import { usageError, warn } from './output';

export const TARGET_FLAGS: FlagTypes = {
  'legacy-mkdir': { type: 'boolean' },
  slots: { type: 'string' },
};

export function targetOf(file: string, flags: Map<string, Flag>, sync: boolean): Request {
  const slots = count(flags.get('slots'), 1);
  if (slots && flags.has('legacy-mkdir')) throw usageError("--slots can't go with --legacy-mkdir");
  // `list` shows a bridged lock under its directory's name.
  const isBridged = !slots && existsSync(`${file}.kernlock`) && !isPlainFile(file);
  const legacyMkdir = flags.has('legacy-mkdir') || isBridged;
  return toInspectRequest(reachable(file), sync, { legacyMkdir, slots });
}

function isPlainFile(file: string): boolean {
  try {
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

function heldSlots({ spec, deadline }: Request): number[] {
  const patient = deadline.forCleanUp();
  const file = runSync(followLinks(patient, spec.file));
  const names = new Set(readdirSync(dirname(file)));
  const survey = new Survey(false);
  return Array.from({ length: MOST - 1 }, (_, index) => index + 1).filter((slot) => {
    const path = slotFile(file, slot);
    if (!names.has(basename(path))) return false;
    return runSync(examine({ ...spec, file: path }, patient, survey)).state.locked;
  });
}

/** "Free" alone would hide a wrong name or working folder, or that `updateFile` is at work. */
export function warnOfWrongFile(file: string, { spec }: Request): void {
  // The bridge's files are gone whenever it is free.
  if (spec.bridge) return;
  if (!existsSync(spec.file)) warn(`${quote(file)} does not exist`);
  try {
    const beside = `${runSync(followLinks(new Deadline(file, true), spec.file))}.lock`;
    if (!existsSync(beside)) return;
    const other = targetOf(beside, new Map(), true);
    const { locked } = runSync(examine(other.spec, other.deadline, new Survey(false))).state;
    if (locked) warn(`${quote(beside)} is held, which is the lock for updating that file`);
  } catch {
    // It is only a hint.
  }
}

/** FILE alone is slot 0, and an answer about that one could be taken for the whole lock's. */
export function warnOfOtherSlots(file: string, flags: Map<string, Flag>): void {
  if (flags.has('slots')) return;
  try {
    const held = heldSlots(targetOf(file, flags, true));
    if (held.length === 0) return;
    const all = `--slots ${held.at(-1)! + 1}`;
    warn(
      `that is only slot 0 of ${quote(file)}. Still held: slot ${held.join(', ')}. Add ${all} for all`,
    );
  } catch {
    // A folder that can't be listed shows no slots.
  }
}

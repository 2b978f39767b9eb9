import { realpathSync } from 'node:fs';
import { toNamespacedPath } from 'node:path';
import { codeOf, systemError } from './errors';

/** Windows has the highest limit of any system. */
const LONGEST_PATH = 32_767;

export const isWindows: boolean = process.platform === 'win32';

/**
 * Fixes a path at the time of the call, so that a later chdir can't move it. It folds no `..`,
 * which only the kernel can follow, and asks for the real working folder: process.cwd() is cached.
 */
export function absolute(path: string): string {
  if (path.length > LONGEST_PATH) throw systemError('ENAMETOOLONG', path);
  if (isWindows) return toNamespacedPath(path);
  if (path.startsWith('/')) return path;
  try {
    return `${realpathSync.native('.')}/${path}`;
  } catch (error) {
    throw systemError(codeOf(error) ?? 'ENOENT', path);
  }
}

/** A path to lock or ask about. PathLock::aim in native/lock/path_lock.h explains the extra guards. */
export interface GuardedPath {
  /** The file that the kernel locks, as an absolute path. */
  readonly file: string;
  readonly anchor?: number;
  readonly alias?: string | undefined;
}

export function withAlias(spelled: string, { alias }: GuardedPath): string {
  return alias === undefined ? spelled : `${spelled}\0\0${alias}`;
}

/** The path, then the spellings that a volume which folds names may take for it. */
export function spellings(path: string): string {
  const name = path.slice(path.lastIndexOf('/') + 1);
  if (isWindows || !/[^ -@[-~]/.test(name)) return path;
  const folder = path.slice(0, -name.length);
  const fold = (text: string): string => text.toUpperCase().toLowerCase();
  const names = new Set([fold(name).normalize('NFD'), name.normalize('NFD'), fold(name)]);
  return [path, ...Array.from(names, (other) => folder + other)].join('\0');
}

/** The addon opens files itself, which Node's permission model would not see. */
export function checkPermission(scope: 'fs.read' | 'fs.write', path: string, given: string): void {
  const { permission } = process as Partial<NodeJS.Process>;
  if (permission?.has(scope, path) === false) throw systemError('ERR_ACCESS_DENIED', given);
}

import { realpathSync } from 'node:fs';
import { basename, toNamespacedPath } from 'node:path';
import { codeOf, systemError } from './errors';

export const isWindows: boolean = process.platform === 'win32';

/**
 * Fixes a path at the time of the call, so that a later chdir can't move it. It folds no `..`,
 * which only the kernel can follow, and asks for the real working folder: process.cwd() is cached.
 */
export function absolute(path: string): string {
  if (isWindows) return toNamespacedPath(path);
  if (path.startsWith('/')) return path;
  try {
    return `${realpathSync.native('.')}/${path}`;
  } catch (error) {
    throw systemError(codeOf(error) ?? 'ENOENT', path);
  }
}

/** The path, then the spellings that a volume which folds names may take for it. */
export function spellings(path: string): string {
  if (isWindows || !/[^ -@[-~][^/]*$/.test(path)) return path;
  const name = basename(path);
  const folder = path.slice(0, path.lastIndexOf(name));
  const fold = (text: string): string => text.toUpperCase().toLowerCase();
  const names = new Set([fold(name).normalize('NFD'), name.normalize('NFD'), fold(name)]);
  return [path, ...Array.from(names, (other) => folder + other)].join('\0');
}

/** The addon opens files itself, which Node's permission model would not see. */
export function checkPermission(scope: 'fs.read' | 'fs.write', path: string, given: string): void {
  const { permission } = process as Partial<NodeJS.Process>;
  if (permission?.has(scope, path) === false) throw systemError('ERR_ACCESS_DENIED', given);
}

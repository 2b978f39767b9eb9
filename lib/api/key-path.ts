import { sep } from 'node:path';
import { isWindows } from '../system';
import { pathText, wrong } from './options';
import type { LockPath } from './types';

const READABLE_LENGTH = 40;
const HASH_DIGITS = 40;

/** A lock path in `folder` for any string. Different keys get different names, on every system. */
export function keyPath(folder: LockPath, key: string): string {
  const parent = pathText('folder', folder);
  if (typeof key !== 'string') throw wrong('key', 'a string', key);
  const words = key.replace(/[^A-Za-z0-9]+/g, '-').replace(/^-/, '');
  const readable = words.slice(0, READABLE_LENGTH).replace(/-$/, '').toLowerCase() || 'key';
  // As UTF-8, all lone surrogates would be one character.
  const hash = (require('node:crypto') as typeof import('node:crypto'))
    .createHash('sha256')
    .update(key, 'utf16le')
    .digest('hex');
  // Not join(), which folds `..` where the kernel would follow a link.
  const hasSeparator = parent.endsWith(sep) || (isWindows && parent.endsWith('/'));
  return `${parent}${hasSeparator ? '' : sep}${readable}-${hash.slice(0, HASH_DIGITS)}.lock`;
}

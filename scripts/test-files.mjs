import { readdirSync } from 'node:fs';
import { join } from 'node:path';

/** Suites that have a command of their own. */
const SEPARATE = /^(alias|filesystems|install|portable|releases|sanitizers|stress)\//;

/** The files that `npm test` runs in a checkout, as paths from its test/ folder. */
export const testFiles = (checkout) =>
  readdirSync(join(checkout, 'test'), { recursive: true })
    .map((file) => file.replaceAll('\\', '/'))
    .filter((file) => file.endsWith('.test.mjs') && !SEPARATE.test(file))
    .sort();

// Takes Darwin's constants from the headers that the prebuilds are compiled against.
import { writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { clang, darwinFlags } from './compiler.mjs';

const HEADERS = `dlfcn errno fcntl libproc mach-o/loader mach-o/nlist pthread signal stdio sys/file
  sys/mman sys/mount sys/proc sys/stat sys/sysctl sys/wait time unistd`.split(/\s+/);

/** Has the compiler work out each C expression of `{ name: expression }`. */
function evaluate(expressions, folder) {
  const file = join(folder, 'constants.c');
  const lines = Object.entries(expressions).map(
    ([name, expression]) => `const long darwin_${name} = (long)(${expression});`,
  );
  writeFileSync(file, [...HEADERS.map((name) => `#include <${name}.h>`), ...lines].join('\n'));
  const listing = clang(...darwinFlags, '-S', '-emit-llvm', '-o-', file);
  const values = listing.matchAll(/^@darwin_(\w+) = .*constant i64 (-?\d+)/gm);
  return Object.fromEntries(Array.from(values, ([, name, value]) => [name, value]));
}

/** Writes darwin_constants.h, with each name that `source` asks for, and errno.json. */
export function writeConstants(source, folder) {
  // ENOTSUP and EOPNOTSUPP are one number on Linux. The first in this list is the one reported.
  const errors = Object.keys(constants.errno).toSorted();
  const asked = (macro) => Array.from(source.matchAll(macro), ([, name]) => name);
  const names = [...errors, ...asked(/(?<!#define )\b(?:DARWIN|BOTH)\((\w+)\)/g)];
  const structs = asked(/(?<!#define )\bDARWIN_SIZEOF\((\w+)\)/g);
  const expressions = [
    ...names.map((name) => [name, name]),
    ...structs.map((name) => [`sizeof_${name}`, `sizeof(struct ${name})`]),
  ];
  const values = evaluate(Object.fromEntries(expressions), folder);
  const header = [
    ...Object.entries(values).map(([name, value]) => `constexpr long darwin_${name} = ${value};`),
    `#define DARWIN_AND_LINUX_ERRORS ${errors.map((name) => `BOTH(${name})`).join(', ')}`,
  ];
  writeFileSync(join(folder, 'darwin_constants.h'), header.join('\n'));
  const errno = Object.fromEntries(errors.map((name) => [name, Number(values[name])]));
  writeFileSync(join(folder, 'errno.json'), JSON.stringify(errno));
}

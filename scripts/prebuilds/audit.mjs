// Finds what would keep a binary from loading on its platform. A shared object links happily with
// symbols missing, and most targets can't be run where they are built.
import { readFileSync } from 'node:fs';
import {
  captures,
  darwinSymbols,
  glibcLibraries,
  glibcSymbols,
  muslSymbols,
  nodeApi,
  windowsSymbols,
} from './provided.mjs';
import { signatureFault } from './signature.mjs';
import { llvm } from './toolchain.mjs';

const newestGlibcMinor = 17;

function lacking(kind, needed, provided) {
  const known = new Set(provided);
  return needed
    .filter((name) => !known.has(name))
    .map((name) => `needs the ${kind} ${name}, which its platform may lack`);
}

async function auditElf(file, libraries, symbols) {
  const dynamic = await llvm('llvm-readelf', ['--dynamic', '--version-info', file]);
  const imports = await llvm('llvm-nm', ['--dynamic', '--undefined-only', file]);
  const tooNew = captures(dynamic, /Name: GLIBC_(2\.\d+)/g).filter(
    (version) => Number(version.slice(2)) > newestGlibcMinor,
  );
  return [
    ...lacking('library', captures(dynamic, /\(NEEDED\).*\[(.*)\]/g), libraries),
    ...lacking('symbol', captures(imports, / U (\w+)/g), [...nodeApi, ...symbols]),
    ...tooNew.map((version) => `needs glibc ${version}, newer than 2.${newestGlibcMinor}`),
  ];
}

const audits = {
  glibc: async (target, file) => auditElf(file, glibcLibraries, await glibcSymbols(target)),
  musl: async (target, file) => auditElf(file, ['libc.so'], await muslSymbols(target)),

  async darwin(target, file) {
    const libraries = await llvm('llvm-objdump', ['--macho', '--dylibs-used', file]);
    const imports = await llvm('llvm-nm', ['--undefined-only', file]);
    const symbols = [...nodeApi.map((name) => `_${name}`), ...darwinSymbols(target)];
    const unsigned = target.arch === 'arm64' && signatureFault(readFileSync(file));
    return [
      ...lacking('library', captures(libraries, /^\t(\S+)/gm), ['/usr/lib/libSystem.B.dylib']),
      ...lacking('symbol', captures(imports, /(\S+)/g), symbols),
      ...(unsigned ? [unsigned] : []),
    ];
  },

  async windows(target, file) {
    const provided = await windowsSymbols(target);
    const listing = await llvm('llvm-readobj', ['--coff-imports', file]);
    return captures(listing, /^(?:Delay)?Import \{$(.*?)^\}/gms).flatMap((block) => {
      const dll = /Name: (\S+)/.exec(block)[1].toLowerCase();
      return dll in provided
        ? lacking('symbol', captures(block, /Symbol: (\S+)/g), provided[dll])
        : lacking('library', [dll], []);
    });
  },
};

/** The faults of a binary for `target`, each as the rest of a sentence about it. */
export const audit = (target, file) => audits[target.system](target, file);

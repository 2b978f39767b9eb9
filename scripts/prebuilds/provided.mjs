// The symbols that each platform provides, from its own libraries or their export lists.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { llvm, sysrootOf, zig } from './toolchain.mjs';

const { symbols } = createRequire(import.meta.url)('node-api-headers');

export const captures = (text, pattern) => Array.from(text.matchAll(pattern), (match) => match[1]);

/** Node-API 8, which binding.gyp asks for. */
export const nodeApi = [...symbols.v8.js_native_api_symbols, ...symbols.v8.node_api_symbols];

export const glibcLibraries = ['libc.so.6', 'libdl.so.2', 'libpthread.so.0'];
export const libSystem = join(zig, 'libc/darwin/libSystem.tbd');

const preprocess = (target, file, options) =>
  llvm('clang', [
    `--target=${target.triple}`,
    '-E',
    '-P',
    '-xassembler-with-cpp',
    ...options,
    file,
  ]);

export async function glibcSymbols(target) {
  const files = glibcLibraries.map((name) => join(sysrootOf(target), 'lib64', name));
  const listing = await llvm('llvm-nm', ['--dynamic', '--defined-only', ...files]);
  return captures(listing, /^\w+ \w (\w+)/gm);
}

export async function muslSymbols(target) {
  const options = ['-DPTR64', `-DARCH_${target.cpu}`];
  const listing = await preprocess(target, join(zig, 'libc/musl/libc.S'), options);
  return captures(listing, /^\s*\.(?:globl|weak) (\w+)/gm);
}

export function darwinSymbols(target) {
  const wanted = `${target.arch === 'x64' ? 'x86_64' : 'arm64'}-macos`;
  return readFileSync(libSystem, 'utf8')
    .split(/^\s*- targets:/m)
    .filter((block) => block.slice(0, block.indexOf(']')).includes(wanted))
    .flatMap((block) => captures(block, /symbols:\s*\[([^\]]*)\]/g))
    .flatMap((list) => list.match(/[\w$.]+/g));
}

/** Maps each DLL that the addon may import from to its functions. */
export async function windowsSymbols(target) {
  const mingw = join(zig, 'libc/mingw');
  const exportsOf = async (name) => {
    const file = join(mingw, `lib-common/${name}.def.in`);
    const listing = await preprocess(target, file, [`-I${mingw}/def-include`]);
    return captures(listing, /^\s*(?!EXPORTS)(\w+) *(?:;.*)?$/gm);
  };
  return {
    'kernel32.dll': await exportsOf('kernel32'),
    'ucrtbase.dll': await exportsOf('ucrtbase'),
    'node.exe': nodeApi,
  };
}

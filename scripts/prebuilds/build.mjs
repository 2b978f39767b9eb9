// Builds the prebuilds, or with --check proves that the committed ones are this source's build.
// The check also fails one that needs more than Node-API 8 and its system's C library (glibc 2.17),
// or on macOS arm64 lacks a valid signature. The names are prebuildify's: all but musl is `glibc`.
// Usage: node scripts/prebuilds/build.mjs [--check] [TARGET...]
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { audit } from './audit.mjs';
import { compile } from './compile.mjs';
import { root, targets } from './targets.mjs';
import { installToolchain } from './toolchain.mjs';

const args = process.argv.slice(2);
const names = args.filter((arg) => arg !== '--check');
const known = targets.map((target) => target.name);
const unknown = names.find((name) => !known.includes(name));
if (unknown !== undefined) {
  console.error(`Unknown argument ${unknown}. Give --check, or any of: ${known.join(' ')}`);
  process.exit(64);
}

async function check(target, built, committed) {
  if (!existsSync(committed)) return ['is missing'];
  const faults = await audit(target, committed);
  if (readFileSync(built).equals(readFileSync(committed))) return faults;
  return [...faults, 'is not the build of this source: run node scripts/prebuilds/build.mjs'];
}

async function install(target, built, committed) {
  const faults = await audit(target, built);
  if (faults.length > 0) return faults;
  mkdirSync(dirname(committed), { recursive: true });
  // By rename, since a running process may have the old one mapped.
  writeFileSync(`${committed}.new`, readFileSync(built));
  renameSync(`${committed}.new`, committed);
  return [];
}

async function handle(target) {
  const scratch = mkdtempSync(join(tmpdir(), 'kernlock-prebuild-'));
  const path = `prebuilds/${target.file}`;
  try {
    const built = await compile(target, scratch);
    const finish = args.includes('--check') ? check : install;
    const faults = await finish(target, built, join(root, path));
    for (const fault of faults) console.error(`FAIL ${path} ${fault}`);
    if (faults.length > 0) process.exitCode = 1;
    else console.log(`ok   ${path} (${readFileSync(built).length} bytes)`);
  } catch (error) {
    console.error(`FAIL ${path}\n${error.stderr || error.stack}`);
    process.exitCode = 1;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

installToolchain();
const queue = targets.filter((target) => names.length === 0 || names.includes(target.name));
await Promise.all(
  Array.from({ length: availableParallelism() }, async () => {
    while (queue.length > 0) await handle(queue.shift());
  }),
);

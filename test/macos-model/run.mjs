// Usage: node test/macos-model/run.mjs [--no-ranges] NODE-ARGUMENT...
// Runs Node on the macOS model. `--no-ranges` puts TMPDIR on a volume that refuses range locks.
import { spawnSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { root } from '../../scripts/prebuilds/targets.mjs';
import { buildModel, NO_RANGES_FOLDER } from './build.mjs';

const node = buildModel(root);
const args = process.argv.slice(2);
const env = { ...process.env, PATH: `${dirname(node)}:${process.env.PATH}`, PREBUILDS_ONLY: '1' };
if (args[0] === '--no-ranges') {
  args.shift();
  env.TMPDIR = join(tmpdir(), NO_RANGES_FOLDER);
  mkdirSync(env.TMPDIR, { recursive: true });
}
process.exitCode = spawnSync(node, args, { env, stdio: 'inherit' }).status ?? 1;

import { existsSync } from 'node:fs';
import { join } from 'node:path';

/**
 * Loads a build from source if there is one, or else a prebuild; musl refuses glibc's. These are the
 * places where node-gyp-build looks, but its search takes as long as all the rest of loading.
 */
export function loadAddon(): unknown {
  // File tracers, such as Vercel's, ship what a path from __dirname names.
  const built = join(__dirname, '../build/Release/kernlock.node');
  const prebuilds = join(__dirname, '../prebuilds');
  const target = `${process.platform}-${process.arch}`;
  const files = ['glibc', 'musl'].map((libc) => `${prebuilds}/${target}/kernlock.${libc}.node`);
  if (!process.env.PREBUILDS_ONLY && existsSync(built)) files.unshift(built);
  const faults: string[] = [];
  for (const file of files) {
    try {
      return require(file) as unknown;
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      faults.push(`  ${file}: ${code === 'MODULE_NOT_FOUND' ? 'missing' : message.trim()}`);
    }
  }
  throw new Error(
    `kernlock can't load its native module for ${target}. It tried:\n${faults.join('\n')}\n` +
      '- In a bundle: leave kernlock out (esbuild --external:kernlock) and install it beside the bundle.\n' +
      '- With no prebuild for this system: install Python, make and a C++17 compiler, then run "npm rebuild kernlock".\n' +
      '- Under the permission model: pass --allow-addons.',
  );
}

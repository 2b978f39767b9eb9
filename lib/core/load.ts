import { existsSync } from 'node:fs';
import { dirname } from 'node:path';

/**
 * Loads a build from source if there is one, or else a prebuild; musl refuses glibc's. These are the
 * places where node-gyp-build looks, but its search takes as long as all the rest of loading.
 */
export function loadAddon(): unknown {
  const root = dirname(__dirname);
  const target = `${process.platform}-${process.arch}`;
  const places = [
    `prebuilds/${target}/kernlock.glibc.node`,
    `prebuilds/${target}/kernlock.musl.node`,
  ];
  if (!process.env.PREBUILDS_ONLY) places.unshift('build/Release/kernlock.node');
  const faults: string[] = [];
  for (const place of places) {
    const file = `${root}/${place}`;
    try {
      if (existsSync(file)) return require(file) as unknown;
      faults.push(`  ${place}: missing`);
    } catch (error) {
      faults.push(`  ${place}: ${(error as Error).message.trim()}`);
    }
  }
  throw new Error(
    `kernlock can't load its native module for ${target}. In ${root} it tried:\n${faults.join('\n')}\n` +
      '- In a bundle: leave kernlock out (esbuild --external:kernlock) and install it beside the bundle.\n' +
      '- With no prebuild for this system: install Python, make and a C++17 compiler, then run "npm rebuild kernlock".\n' +
      '- Under the permission model: pass --allow-addons.',
  );
}

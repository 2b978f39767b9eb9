import { join } from 'node:path';

export function loadAddon(): unknown {
  const root = join(__dirname, '..');
  const target = `${process.platform}-${process.arch}`;
  const faults: string[] = [];
  // node-gyp-build's look for Alpine throws under the permission model. Then this one is tried.
  let found = join(root, 'prebuilds', target, 'kernlock.glibc.node');
  try {
    found = (require('node-gyp-build') as { path(root: string): string }).path(root);
  } catch (error) {
    faults.push((error as Error).message.trim());
  }
  // node-gyp-build knows musl only on Alpine. Elsewhere it finds the glibc build, which musl refuses.
  for (const file of new Set([found, found.replace(/\.glibc\.node$/, '.musl.node')])) {
    try {
      return require(file) as unknown;
    } catch (error) {
      faults.push(`${file}: ${(error as Error).message.split('\n')[0]}`);
    }
  }
  throw new Error(
    `kernlock can't load its native module for ${target}. It tried:\n  ${faults.join('\n  ')}\n` +
      '- In a bundle: leave kernlock out (esbuild --external:kernlock) and install it beside the bundle.\n' +
      `- With no prebuild for this system: install Python, make and a C++17 compiler, then run "npx node-gyp rebuild" in ${join(root, 'native')}\n` +
      '- Under the permission model: pass --allow-addons.',
  );
}

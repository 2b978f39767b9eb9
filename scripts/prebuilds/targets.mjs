// The eight prebuilt targets, and where each one's binary goes.
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));

const cpus = { x64: 'x86_64', arm64: 'aarch64' };

function target(platform, arch, system, triple) {
  // prebuildify and node-gyp-build call every C library but musl "glibc", on any platform.
  const libc = system === 'musl' ? 'musl' : 'glibc';
  return {
    name: platform === 'linux' ? `linux-${arch}-${libc}` : `${platform}-${arch}`,
    file: `${platform}-${arch}/kernlock.${libc}.node`,
    cpu: cpus[arch],
    triple: `${cpus[arch]}-${triple}`,
    platform,
    arch,
    libc,
    system,
  };
}

export const targets = Object.keys(cpus).flatMap((arch) => [
  target('linux', arch, 'glibc', 'linux-gnu'),
  target('linux', arch, 'musl', 'linux-musl'),
  // The oldest macOS that Node 20 runs on.
  target('darwin', arch, 'darwin', arch === 'x64' ? 'apple-macos10.15' : 'apple-macos11'),
  target('win32', arch, 'windows', 'w64-mingw32'),
]);

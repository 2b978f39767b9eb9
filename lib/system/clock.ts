import timers = require('node:timers');

// Taken at load, so that a program's fake timers don't stop our waits.
export const { clearTimeout, setImmediate, setTimeout } = timers;

/** Monotonic milliseconds. Unlike performance.now(), it loads nothing and fake timers leave it be. */
export function now(): number {
  return process.uptime() * 1000;
}

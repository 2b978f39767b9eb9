import timers = require('node:timers');

// Taken at load, so that a program's fake timers don't stop our waits.
export const { clearTimeout, setImmediate, setTimeout } = timers;

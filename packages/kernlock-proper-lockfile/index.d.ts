// Six plain functions, as in @types/proper-lockfile, so that an object of mocks has this module's type.
import dropIn = require('kernlock/proper-lockfile');

export type LockOptions = dropIn.LockOptions;
export type UnlockOptions = dropIn.UnlockOptions;
export type CheckOptions = dropIn.CheckOptions;

export function lock(file: string, options?: LockOptions): Promise<() => Promise<void>>;
export const lockSync: typeof dropIn.lockSync;
export const unlock: typeof dropIn.unlock;
export const unlockSync: typeof dropIn.unlockSync;
export const check: typeof dropIn.check;
export const checkSync: typeof dropIn.checkSync;

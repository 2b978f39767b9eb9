// What the rest of kernlock may use of the core.
export { Caller, now } from './caller';
export { Action, Flag, Mode, Status } from './codes';
export { whileHolding } from './deadlock';
export { isRangeLocked, lockDescriptor, tryDescriptor, WHOLE_FILE, type Range } from './descriptor';
export {
  codeOf,
  errnoName,
  LockError,
  printable,
  quote,
  statusError,
  systemError,
  type Holder,
} from './errors';
export type { KernelLock, Wish } from './kernel-lock';
export { deviceName, localOnlyOption, mounts } from './mounts';
export { isWindows, native, type LockId } from './native';
export { Contender } from './path-lock';
export { absolute } from './paths';
export { probeLock } from './probe';
export { done, runAsync, runSync, type Steps } from './steps';
export { isInLocalFolder, targetFor } from './targets';
export { isAlive } from './processes';
export { refuseIfStopped } from './stop-file';
export { clearTimeout, setImmediate, setTimeout } from './timers';
export { isTurnOverdue, nextTurn } from './turns';

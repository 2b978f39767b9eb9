// The core's face to the rest of kernlock. It is built as one file, and has all the shared state.
export { Caller, now } from './caller';
export { whileHolding } from './deadlock';
export { isRangeLocked, lockDescriptor, WHOLE_FILE, type Range } from './descriptor';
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
export { Action, Flag, isWindows, Mode, native, Status, type LockId } from './native';
export { discard } from './orders';
export { Contender } from './path-lock';
export { absolute, checkPermission, spellings } from './paths';
export { probe } from './probe';
export { done, runAsync, runSync, type Steps } from './steps';
export { isInLocalFolder, targetFor } from './targets';
export { isAlive } from './processes';
export { refuseIfStopped } from './stop-file';
export { clearTimeout, setImmediate, setTimeout } from './timers';
export { isTurnOverdue, nextTurn } from './turns';

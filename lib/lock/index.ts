export { acquire, type Grant, type Hold } from './acquire';
export type { Attempt } from './attempt';
export { examine, inTheWay, lockedError, type Findings } from './busy';
export {
  awaitOwnThread,
  deadlockAtCaller,
  deadlockError,
  whileHolding,
  type BodyHold,
  type OwnThreadWait,
} from './deadlock';
export type { Awaitable, OwnLock } from './own-locks';
export type { PathLock } from './path-lock';
export { forsake, heldHere, isWantedHere } from './path-state';
export { Queue, type Member } from './queue';
export type * from './spec';
export { refuseIfStopped } from './stop-file';
export { unlinkHeld } from './removal';

// Who has a lock, and who died with it. Nothing here decides who gets one.
export { describeHolders, processHere } from './describe';
export { inspect, type LockState } from './inspect';
export { HolderRecord, record } from './records';
export { announceWrapper, refuseOwnWrapper } from './wrappers';

// What a plain lock never needs. It is a file of its own in dist/, which features() loads.
export { Bridge, PidDirectory } from '../legacy/bridge';
export { Reentry } from './reentrant';
export { takeSeveral } from './several';
export { inspectSlots, takeSlot } from './slots';
export { UpdateTarget } from './update-target';

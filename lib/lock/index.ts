export { acquire, type Hold } from './acquire';
export type { Attempt } from './attempt';
export { examine, type Findings } from './busy';
export { whileHolding } from './deadlock';
export type { PathLock } from './path-lock';
export type * from './spec';

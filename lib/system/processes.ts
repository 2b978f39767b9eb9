import type { Status } from './codes';
import { codeOf } from './errors';

/** For judging evidence and old code's holders. No pid ever decides who has a kernel lock. */
export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

/** What only the command needs. native/process/processes.h explains them. */
export interface ProcessCalls {
  listProcesses(
    only: number,
  ): [
    pid: number,
    parent: number,
    group: number,
    isStopped: number,
    isZombie: number,
    startedAt: number,
  ][];
  keepDescendants(keep: boolean): Status;
  keptDescendants(): number[];
  reapOrphans(own: Int32Array): void;
  processGroup(pid: number): number;
  /** `words` are joined by NUL. */
  execute(words: string, descriptors: Int32Array): Status;
}

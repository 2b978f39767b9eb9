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

export interface Program {
  words: Uint8Array;
  variables: Uint8Array;
  descriptors: Int32Array;
  ignoredSignals: Int32Array;
  streams: number;
  leadsGroup: boolean;
}

export interface PipeEnd {
  pipe: bigint;
  canWrite: boolean;
  blocks: boolean;
  unreadBytes: number;
}

/** Missing on Windows. native/process/children.h explains them. */
interface ChildCalls {
  execute(program: Program): Status;
  startChild(program: Program): number;
  reapChild(): [pid: number, exitCode: number, signal: number] | [];
  openPipe(): [read: number, write: number] | [];
  closeDescriptor(fd: number): void;
  closeOnExec(fd: number): void;
  describePipe(fd: number): PipeEnd | undefined;
  isInForeground(fd: number): boolean;
  environment(): Buffer;
  launchRecord(pid: number): Buffer;
}

/** What only the command needs. native/process/processes.h explains them. */
export interface ProcessCalls extends ChildCalls {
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
  processGroup(pid: number): number;
}

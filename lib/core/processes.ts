import { codeOf } from './errors';

/** For judging evidence and old code's holders. No pid ever decides who has a kernel lock. */
export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

import { directoryCalls, DONE, isLooping, isWindows, type Files, type Steps } from '../../system';

/**
 * The last close of a removed directory frees its block, which can take longer than all the rest of
 * a lock. So a thread does that, except where an open directory keeps its name, or where the
 * caller's next line may unmount the disk.
 */
export function closeDirectory(files: Files, fd: number): Steps<void> {
  const close = (): Steps<void> => files.attempt([], 'close', fd);
  if (isWindows || !files.volume.isLocal || (files.deadline.sync && !isLooping())) return close();
  // Node must close what it has opened, or a Worker would close that number again as it ends.
  directoryCalls().closeAside(fd, close);
  return DONE;
}

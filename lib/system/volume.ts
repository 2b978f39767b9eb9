import { dirname } from 'node:path';
import { Cache } from './cache';

class Folder {
  /** Undefined until one of its files has answered. */
  isLocal: boolean | undefined = undefined;
  /** How many of its files this thread holds or awaits. */
  locks: number = 0;

  get isIdle(): boolean {
    return this.locks === 0;
  }
}

const folders = new Cache<Folder>();

/**
 * Whether a file is on a local disk, whose calls can't hang and so run on the calling thread.
 * Until the file itself has answered, its folder speaks for it.
 */
export class Volume {
  readonly folder: Folder;
  /** Whether the path has been followed to its end, and so its links are known to stay local. */
  hasLocalLinks: boolean = false;
  /** Since when the file system has owed an answer. */
  silentSince: number | undefined = undefined;
  private isFileLocal: boolean | undefined = undefined;

  /** `path` is absolute. A descriptor has none. */
  constructor(path?: string) {
    const name = path && dirname(path);
    this.folder = name ? (folders.get(name) ?? folders.remember(name, new Folder())) : new Folder();
  }

  /** Undefined until something has answered. */
  get isLocal(): boolean | undefined {
    return this.isFileLocal ?? this.folder.isLocal;
  }

  /** The file has been locked on the calling thread, which opens nothing but local files. */
  confirm(): void {
    this.isFileLocal = true;
  }

  learn(isLocal: boolean): void {
    this.hasLocalLinks = this.isFileLocal = this.folder.isLocal = isLocal;
  }
}

/** The `retry` package's options. Their pauses add up to one wait, which ends on the release. */
export interface RetryOptions {
  /** @default 10 */
  retries?: number | undefined;
  /** What each pause is multiplied by. @default 2 */
  factor?: number | undefined;
  /** The first pause, in milliseconds. @default 1000 */
  minTimeout?: number | undefined;
  /** The longest pause, in milliseconds. @default Infinity */
  maxTimeout?: number | undefined;
  /** Stretches each pause by a factor from 1 to 2. @default false */
  randomize?: boolean | undefined;
  /** @default false */
  forever?: boolean | undefined;
  /** The longest time to go on, in milliseconds. @default Infinity */
  maxRetryTime?: number | undefined;
  /** Has no effect: a wait keeps the process alive. @default false */
  unref?: boolean | undefined;
}

export interface UnlockOptions {
  /** Resolves symbolic links, so the file must exist. @default true */
  realpath?: boolean | undefined;
  /** One that doesn't reach the real disk gives exclusion within the process. @default node:fs */
  fs?: any; // oxlint-disable-line no-explicit-any -- Code for proper-lockfile's types calls into it.
  /** The lock directory. @default `${file}.lock` */
  lockfilePath?: string | undefined;
}

export interface CheckOptions extends UnlockOptions {
  /** Milliseconds after which an old client's lock counts as dead; at least 2000. @default 10000 */
  stale?: number | undefined;
}

export interface LockOptions extends CheckOptions {
  /** Milliseconds between checks on the directory; from 1000 to `stale / 2`. @default stale / 2 */
  update?: number | undefined;
  /** How many times to try again, how, or the pauses in milliseconds. @default 0 */
  retries?: number | RetryOptions | number[] | undefined;
  /** Called if the directory vanishes or is replaced. @default throws the error */
  onCompromised?: ((error: Error) => unknown) | undefined;
}

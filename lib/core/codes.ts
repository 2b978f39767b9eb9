// The numbers that the addon takes and gives. The build writes them out where they are used.

/** A negated errno, or one of these. native/os.h has the same list. */
export const enum Status {
  Ok = 0,
  Busy = 1,
  BusyShared = 2,
  CannotTell = 3,
  NeedsThread = 4,
  Cancelled = 5,
  Running = 6,
  Dangling = 7,
  Unsettled = 9,
}

export const enum Mode {
  Exclusive,
  Shared,
  Unlock,
}

/** Explained in native/lock.h. */
export const enum Action {
  Try,
  Wait,
  TryAfterMarked,
  TryAfterAll,
  Verify,
  Probe,
  Release,
  Close,
  Disown,
}

/** Explained in native/path_lock.h. */
export const enum Flag {
  None = 0,
  LinksAreLocal = 1,
  MayBeDirectory = 2,
  MustExist = 4,
  Writable = 8,
}

// Finds out about Linux's flocks, for which it has no F_GETLK. Types are F_RDLCK and F_WRLCK.
#pragma once

namespace model {

// The type of a flock, the descriptor's own included, that a lock of type `wanted` would meet, or
// F_UNLCK. It looks by taking one for a moment, so the caller holds the VnodeLock.
int blockingFlock(int descriptor, int wanted);

bool holdsSharedFlock(int descriptor);

// Sleeps until no flock is in the way of `wanted`. Gives 0 or EINTR, and may give 0 early.
int awaitFlocks(int descriptor, int wanted);

// Sleeps for a moment, where there is nothing to sleep on. Gives 0 or EINTR.
int pauseBriefly();

}  // namespace model

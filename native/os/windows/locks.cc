// Locks here are mandatory, so the whole-file lock is one byte far past any data. Nothing asks
// whether a byte is locked, short of trying it. So a holder also locks a witness byte, which a
// probe may try without making anyone find the lock busy.
#include "result.h"

namespace kernlock::os {
namespace {

constexpr Range kLockByte = {INT64_MAX - 4, 1};
constexpr Range kWriterWitness = {INT64_MAX - 3, 1};
constexpr Range kReaderWitness = {INT64_MAX - 2, 1};

// Handles are synchronous, as Node's are: a wait blocks its thread until interrupt() cancels it.
BOOL change(File file, Range range, Mode mode, bool wait) {
  int64_t length = range.length != 0 ? range.length : kLockByte.start - range.start;
  auto low = static_cast<DWORD>(length), high = static_cast<DWORD>(length >> 32);
  OVERLAPPED at = {};
  at.Offset = static_cast<DWORD>(range.start);
  at.OffsetHigh = static_cast<DWORD>(range.start >> 32);
  if (mode == Mode::kUnlock) return UnlockFileEx(handleOf(file), 0, low, high, &at);
  DWORD flags = (mode == Mode::kExclusive ? LOCKFILE_EXCLUSIVE_LOCK : 0) |
                (wait ? 0 : LOCKFILE_FAIL_IMMEDIATELY);
  return LockFileEx(handleOf(file), flags, 0, low, high, &at);
}

Status changeOnce(File file, Range range, Mode mode, bool wait) {
  return statusOf(change(file, range, mode, wait));
}

bool canLock(File file, Range range, Mode mode) {
  if (changeOnce(file, range, mode, false) != kOk) return false;
  changeOnce(file, range, Mode::kUnlock, false);
  return true;
}

// The mode that this handle holds the file in. Its witness is unlocked in finding out.
Mode dropWitness(File file) {
  if (change(file, kWriterWitness, Mode::kUnlock, false)) return Mode::kExclusive;
  return change(file, kReaderWitness, Mode::kUnlock, false) ? Mode::kShared : Mode::kUnlock;
}

}  // namespace

// Locks on one range pile up here, where POSIX replaces them. Each unlock removes one, the
// exclusive one first.
Status lockRange(File file, Range range, Mode mode, bool wait) {
  if (mode == Mode::kUnlock) {
    while (change(file, range, mode, false)) continue;
    // Wine calls "not locked" a lock violation.
    return GetLastError() == ERROR_NOT_LOCKED || lastStatus() == kBusy ? kOk : lastStatus();
  }
  Status status = changeOnce(file, range, mode, wait);
  // Adding one more and removing one turns an exclusive lock into a shared one, with no gap.
  if (status == kOk && mode == Mode::kShared) canLock(file, range, Mode::kShared);
  return status;
}

// As with flock, asking again changes nothing, and changing mode lets go first.
Status lockFile(File file, Mode mode, bool wait) {
  Mode held = dropWitness(file);
  if (held != mode) {
    if (held != Mode::kUnlock) changeOnce(file, kLockByte, Mode::kUnlock, false);
    Status status = mode == Mode::kUnlock ? kOk : changeOnce(file, kLockByte, mode, wait);
    if (status != kOk) return status;
  }
  if (mode == Mode::kUnlock) return kOk;
  // Only a probe can be in the way, and only for a moment.
  Range witness = mode == Mode::kExclusive ? kWriterWitness : kReaderWitness;
  while (changeOnce(file, witness, mode, true) == -EINTR) continue;
  return kOk;
}

Status probeRange(File file, Range range, Range* found) {
  *found = range;
  return canLock(file, range, Mode::kShared) ? kOk : kBusy;
}

Status probeFile(File file, bool) {
  if (!canLock(file, kWriterWitness, Mode::kShared)) return kBusy;
  // Another probe looks like a reader, but not for long.
  for (int tries = 0; tries < 3; tries++) {
    if (canLock(file, kReaderWitness, Mode::kExclusive)) return kOk;
    Sleep(1);
  }
  return kBusyShared;
}

}  // namespace kernlock::os

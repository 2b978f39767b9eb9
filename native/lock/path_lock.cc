// Taking and releasing. path_lock_open.cc finds the file and its names.
#include "path_lock.h"

namespace kernlock {
namespace {

// Ends a try that would spin on a file system whose inode numbers never settle.
constexpr unsigned kMostRestarts = 1000;

constexpr os::Microseconds kBriefPause = 50;
constexpr os::Microseconds kEagerPoll = 200, kEagerFor = 100'000, kSlowPoll = 4000;
// Longer than a poll, and bounded because the waiter may be paused.
constexpr os::Microseconds kLongestGiveWay = 5000;

}  // namespace

Status PathLock::perform(Request request) {
  switch (request.operation) {
    case Operation::kTry:
      if ((request.manner & kGivesWay) && open(request) == kOk &&
          ((request.manner & kGivesWayBlindly) || guard_.hasWaiter())) {
        if (!request.mayHang()) return kNeedsThread;
        giveWay();
      }
      [[fallthrough]];
    case Operation::kWait: {
      Status status = take(request);
      guard_.markWaiting(false);
      return status;
    }
    case Operation::kVerify:
      return isCurrent() ? kOk : kUnsettled;
    case Operation::kProbe:
      return probe(request);
    case Operation::kRelease:
      release();
      return kOk;
    case Operation::kDisown:
      held_ = false;
      [[fallthrough]];
    case Operation::kClose:
      close();
      return kOk;
  }
  return -EINVAL;
}

// The waiting thread may get no processor until the holder sees the mark and gives way.
void PathLock::expectWait() {
  if (file_ != os::kNoFile && local_) guard_.markWaiting(true);
}

Status PathLock::take(Request request) {
  bool wait = request.waits();
  for (unsigned restarts = 0; wait || restarts < kMostRestarts; restarts++) {
    if (cancelled) return kCancelled;
    Status status = open(request);
    if (status == kOk) status = tryCurrentFile(request);

    if (status == -EBADF && access_ == Access::kRead) {
      // Reading is enough locally and disturbs nobody, but NFS locks for writers only.
      access_ = Access::kWrite;
      close();
    } else if (status == kUnsettled) {
      close();
    } else if (status == kBusy && wait) {
      pollGuard(request.mode);
    } else if (status != -EINTR) {
      return status;
    }
  }
  return kUnsettled;
}

// kUnsettled if the path names another file by now; -EINTR if it is worth trying this one again.
Status PathLock::tryCurrentFile(Request request) {
  bool wait = request.waits();
  if (wait) guard_.markWaiting(true);
  Status status = lockFile(request.mode, wait);
  if (status == kBusy && !isCurrent()) return kUnsettled;
  if (status != kOk) return status;

  if (wait && request.receiver) request.receiver->expectGrant();
  bool current = isCurrent();
  held_ = current && guard_.claim(request.mode);
  if (held_) return kOk;
  unlockFile();
  if (!current) return kUnsettled;
  // Two that claim at once may both step back. The later one finds the name free here.
  return guard_.conflicts(request.mode) ? kBusy : -EINTR;
}

// An NFS client's flock reaches its server as a range lock, which a flock there would not meet.
// So on a server the holder also locks the last byte.
Status PathLock::lockFile(Mode mode, bool wait) {
  Status status = os::lockFile(file_, mode, wait);
  if (status != kOk || !local_ || identity_.isDirectory || !os::servesNfs()) return status;
  status = os::lockRange(file_, os::kLastByte,
                         access_ == Access::kWriteRefused ? Mode::kShared : mode, wait);
  holdsLastByte_ = status == kOk;
  if (!holdsLastByte_) unlockFile();
  return status;
}

// Closing is not enough: a child between fork and exec shares the open file, and so the lock.
void PathLock::unlockFile() {
  if (holdsLastByte_) os::lockRange(file_, os::kLastByte, Mode::kUnlock, false);
  holdsLastByte_ = false;
  os::lockFile(file_, Mode::kUnlock, false);
}

// The holder has a deleted or replaced file. No call sleeps on a guard, since that would take a
// write lock on a directory.
void PathLock::pollGuard(Mode mode) {
  os::Microseconds start = os::now();
  do {
    os::sleep(os::now() - start < kEagerFor ? kEagerPoll : kSlowPoll);
  } while (!cancelled && guard_.conflicts(mode));
}

// The kernel only wakes a waiter, and a process that locks again at once is there before it.
void PathLock::giveWay() {
  os::Microseconds end = os::now() + kLongestGiveWay;
  do {
    os::sleep(kBriefPause);
  } while (guard_.hasWaiter() && !guard_.conflicts(Mode::kExclusive) && os::now() < end);
}

Status PathLock::probe(Request request) {
  Status status = open(request);
  bool missing = status == -ENOENT || status == kDangling;
  // A deleted file may still have a holder.
  if (missing) {
    status = guardNames();
    local_ = status == kOk && guard_.size() > 0 && guard_.isLocal();
  }
  if (status == -ENOENT) return kOk;
  if (status != kOk) return status;
  if (guard_.conflicts(Mode::kShared)) return kBusy;
  if (guard_.conflicts(Mode::kExclusive)) return kBusyShared;
  if (missing) return kOk;
  if (local_ && os::servesNfs()) {
    os::Range found;
    status = os::probeRange(file_, os::kLastByte, &found);
    if (status != kOk) return status;
  }
  return os::probeFile(file_, local_);
}

// The guard goes first, so that the waiter whom the unlock wakes finds it free.
void PathLock::release() {
  if (!held_) return;
  held_ = false;
  guard_.release();
  unlockFile();
}

void PathLock::close() {
  release();
  closeFile();
  guard_.close();
}

std::vector<uint64_t> PathLock::keys() const {
  std::vector<uint64_t> keys = {(identity_.inode + (identity_.device << 40)) * 0x9E3779B97F4A7C15};
  for (size_t i = 0; i < guard_.size(); i++) keys.push_back(guard_.key(i));
  return keys;
}

std::vector<os::File> PathLock::files() const {
  std::vector<os::File> files = {file_};
  for (size_t i = 0; i < guard_.size(); i++) files.push_back(guard_.directory(i));
  return files;
}

}  // namespace kernlock

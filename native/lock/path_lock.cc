// Taking and releasing. path_lock_open.cc finds the file and its names, and path_lock_turns.cc
// lets others go first.
#include "path_lock.h"

#include <utility>

namespace kernlock {
namespace {

// Ends a try that would spin on a file system whose inode numbers never settle.
constexpr unsigned kMostRestarts = 1000;

}  // namespace

Status PathLock::perform(Request request) {
  switch (request.operation) {
    case Operation::kTry:
    case Operation::kWait: {
      Status status = request.waits() ? waitInTurn(request) : tryInTurn(request);
      guard_.markWaiting(Mode::kUnlock);
      return status;
    }
    case Operation::kVerify:
      if ((request.manner & kStandsBack) && isWritersTurn()) return kBusy;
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
void PathLock::expectWait(Mode mode) {
  if (file_ == os::kNoFile || !local_) return;
  if (mode == Mode::kExclusive || !isWritersTurn()) guard_.markWaiting(mode);
}

bool PathLock::forfeit() {
  if (local_) release();
  return local_;
}

Status PathLock::tryInTurn(Request request) {
  // If it fails to open, take() says why.
  if (!(request.manner & (kStandsBack | kGivesWay)) || open(request) != kOk) return take(request);
  if ((request.manner & kStandsBack) && isWritersTurn()) return kBusy;
  bool givesWay = (request.manner & kGivesWayBlindly) ||
                  ((request.manner & kGivesWay) && guard_.readyWaiter(Mode::kUnlock).exists());
  if (givesWay && !request.mayHang()) return kNeedsThread;
  if (givesWay) giveWay(Mode::kUnlock);
  return take(request);
}

Status PathLock::waitInTurn(Request request) {
  if (request.mode == Mode::kShared && !guard_.isWaiting()) {
    standBack();
    standBackWithoutGuard();
  }
  return take(request);
}

Status PathLock::take(Request request) {
  bool wait = request.waits();
  bool owesReadersATurn = wait && request.mode == Mode::kExclusive;
  os::Microseconds start = wait ? os::now() : 0;
  for (unsigned restarts = 0; wait || restarts < kMostRestarts; restarts++) {
    if (cancelled) return kCancelled;
    Status status = open(request);
    if (status == kOk) status = tryCurrentFile(request, &owesReadersATurn);

    if (status == -EBADF && access_ == Access::kRead) {
      // Reading is enough locally and disturbs nobody, but NFS locks for writers only.
      access_ = Access::kWrite;
      close();
    } else if (status == kUnsettled) {
      close();
    } else if (status == kBusy && wait) {
      // SMB deletes a file only when nobody has it open.
      if (onSmb_) closeFile();
      onSmb_ && !guard_.conflicts(request.mode) ? pauseForSmb(start) : awaitGuard(request.mode);
    } else if (status != -EINTR) {
      return status;
    }
  }
  return kUnsettled;
}

// kUnsettled if the path names another file by now; -EINTR if it is worth trying this one again.
Status PathLock::tryCurrentFile(Request request, bool* owesReadersATurn) {
  bool wait = request.waits();
  if (wait) guard_.markWaiting(request.mode);
  Status status = lockFile(request.mode, wait);
  if (status == kBusy && !isCurrent()) return kUnsettled;
  if (status != kOk) return status;

  if (wait && request.receiver) request.receiver->expectGrant();
  if (*owesReadersATurn && guard_.readyWaiter(Mode::kShared).exists()) {
    *owesReadersATurn = false;
    unlockFile();
    giveWay(Mode::kShared);
    return -EINTR;
  }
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
  if (onSmb_) return lockOnSmb(mode);
  Status status = os::lockFile(file_, mode, wait);
  if (status == kOk && (opening_ & kWritable)) os::allowWriting(file_);
  if (status != kOk || !local_ || identity_.isDirectory || !os::servesNfs()) return status;
  status = os::lockRange(file_, os::kLastByte,
                         access_ == Access::kWriteRefused ? Mode::kShared : mode, wait);
  holdsLastByte_ = status == kOk;
  if (!holdsLastByte_) unlockFile();
  return status;
}

// A deleted file keeps its name from others until all have closed it.
Status PathLock::lockOnSmb(Mode mode) {
  if (identity_.isDirectory) return kNotOnSmb;
  Status status = os::smb::lockFile(file_, mode);
  if (status != kOk || !os::smb::isDeleted(file_, identity_)) return status;
  unlockFile();
  return kBusy;
}

// Closing is not enough: a child between fork and exec shares the open file, and so the lock.
void PathLock::unlockFile() {
  if (onSmb_) {
    os::smb::lockFile(file_, Mode::kUnlock);
    return os::close(std::exchange(file_, os::kNoFile));
  }
  if (holdsLastByte_) os::lockRange(file_, os::kLastByte, Mode::kUnlock, false);
  holdsLastByte_ = false;
  os::lockFile(file_, Mode::kUnlock, false);
}

Status PathLock::probe(Request request) {
  Status status = open(request);
  bool missing = status == -ENOENT || status == kDangling;
  // A deleted file or folder may still have a holder.
  if (missing) {
    status = guardNames();
    local_ = status == kOk && guard_.firstFolder() != os::kNoFile && guard_.isLocal();
    if (status == -ENOENT) status = kOk;
  }
  if (status != kOk) return status;
  if (guard_.conflicts(Mode::kShared)) return kBusy;
  if (guard_.conflicts(Mode::kExclusive)) return kBusyShared;
  if (missing) return kOk;
  if (local_ && os::servesNfs()) {
    os::Range found;
    status = os::probeRange(file_, os::kLastByte, &found);
    if (status != kOk) return status;
  }
  return onSmb_ ? os::smb::probeFile(file_) : os::probeFile(file_, local_);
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
  std::vector<uint64_t> keys = guard_.keys();
  // On SMB, a lock can be busy without a file. That must not make it the rival of all such others.
  if (identity_ == os::Identity{}) return keys;
  keys.push_back(Hash().with(identity_.device).with(identity_.inode).value);
  return keys;
}

std::vector<os::File> PathLock::files() const {
  std::vector<os::File> files = guard_.files();
  files.insert(files.begin(), file_);
  return files;
}

}  // namespace kernlock

// What path locks and descriptor locks have in common. One thread at a time uses a Lock.
#pragma once

#include <algorithm>
#include <atomic>

#include "../os/smb.h"

namespace kernlock {

class Receiver {
 public:
  // A wait is over, and only checks remain. Waking a thread takes longer than they do.
  virtual void expectGrant() = 0;

 protected:
  ~Receiver() = default;
};

struct Request {
  Operation operation;
  Mode mode;
  unsigned manner;
  Receiver* receiver = nullptr;  // Set if it runs on a pool thread.

  bool mayHang() const { return manner & kMayHang; }
  bool waits() const { return operation == Operation::kWait; }
};

class Lock {
 public:
  virtual ~Lock() = default;
  virtual Status perform(Request request) = 0;
  // Runs on the calling thread, before a wait goes to another. It never hangs.
  virtual void expectWait(Mode) {}
  // Lets go of a grant that has met an abort, if that can't hang and takes nothing else.
  virtual bool forfeit() { return false; }

  const os::Identity& identity() const { return identity_; }
  bool isLocal() const { return local_; }
  // On SMB a deleted file blocks its name while any client has a handle on it, and clients keep
  // handles after a close. Nor can every client tell that a file which it has open is gone.
  bool mayUnlink() const { return !onSmb_; }
  // Any call on such a file can hang, even closing it.
  bool hasRemoteFile() const { return file_ != os::kNoFile && !local_; }

  // The one member that another thread may set while perform() runs.
  std::atomic<bool> cancelled{false};

 protected:
  void closeFile() {
    if (file_ != os::kNoFile) os::close(file_);
    file_ = os::kNoFile;
    identity_ = {};
  }

  // Call it for each file that is opened.
  void learnVolume() {
    local_ = os::isLocal(file_, identity_);
    onSmb_ = !local_ && os::smb::isShare(file_, identity_);
  }

  // The pause between two tries on an SMB share, longer as the wait goes on.
  void pauseForSmb(os::Microseconds waitStart) const {
    constexpr os::Microseconds kShortest = 2000, kLongest = 100'000;
    os::Microseconds end = os::now() + std::min((os::now() - waitStart) / 8, kLongest);
    do {
      os::sleep(kShortest);
    } while (!cancelled && os::now() < end);
  }

  os::File file_ = os::kNoFile;
  os::Identity identity_;
  bool local_ = false;
  bool onSmb_ = false;
};

}  // namespace kernlock

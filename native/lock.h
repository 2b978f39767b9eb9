// What path locks and descriptor locks have in common. One thread at a time uses a Lock.
#pragma once

#include <atomic>

#include "os.h"

namespace kernlock {

// lib/core/codes.ts has the same list.
enum class Action {
  kTry,
  kWait,
  kTryAfterMarked,  // Lets a process that has marked itself as waiting go first.
  kTryAfterAll,     // Also pauses for waiters that leave no mark, such as flock(1).
  kVerify,          // kOk if the path still names what is held.
  kProbe,           // Asks who holds it, and takes nothing.
  kRelease,         // Keeps the descriptors, for another try.
  kClose,           // Releases too.
  kDisown,          // Closes without releasing: the lock stays with whoever inherited it.
};

class Receiver {
 public:
  // A wait is over, and only checks remain. Waking a thread takes longer than they do.
  virtual void expectGrant() = 0;

 protected:
  ~Receiver() = default;
};

struct Order {
  Action action;
  Mode mode;
  bool mayHang;  // False on a JavaScript thread, which opens only what is known to be local.
  Receiver* receiver = nullptr;  // Set if the order runs on a pool thread.
};

// A number for the file and one for each name. Two spellings of one lock have some in common.
using Fingerprint = std::vector<uint64_t>;

class Lock {
 public:
  virtual ~Lock() = default;
  virtual Status perform(Order order) = 0;
  // Runs on the calling thread, before a wait goes to another. It never hangs.
  virtual void expectWait() {}
  // Takes back a grant that nobody is left to receive.
  virtual void undo() = 0;
  virtual bool isHeld() const { return false; }
  virtual void addKeysTo(Fingerprint*) const {}
  virtual std::vector<os::File> files() const { return {}; }

  const os::Identity& identity() const { return identity_; }
  bool isLocal() const { return local_; }

  // The one member that another thread may set while perform() runs.
  std::atomic<bool> cancelled{false};

 protected:
  os::Identity identity_;
  bool local_ = false;
};

}  // namespace kernlock

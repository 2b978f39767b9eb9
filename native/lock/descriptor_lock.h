// A whole-file or range lock on a descriptor that the caller owns.
#pragma once

#include "lock.h"

namespace kernlock {

// A range that starts below 0 stands for the whole-file lock.
inline Status lockDescriptor(os::File file, os::Range range, Request request) {
  os::Range found;
  if (request.operation == Operation::kProbe) return os::probeRange(file, range, &found);
  return range.start < 0 ? os::lockFile(file, request.mode, request.waits())
                         : os::lockRange(file, range, request.mode, request.waits());
}

// Works on a duplicate: the caller may close the descriptor during a wait, and its number would
// then go to another file.
class DescriptorLock final : public Lock {
 public:
  DescriptorLock(os::File duplicate, os::Range range) : range_(range) { file_ = duplicate; }
  ~DescriptorLock() override { closeFile(); }

  Status perform(Request request) override {
    if (request.operation == Operation::kClose) {
      closeFile();
      return kOk;
    }
    if (request.operation == Operation::kRelease) request.mode = Mode::kUnlock;
    if (identity_.inode == 0) {
      local_ = os::identify(file_, &identity_) == kOk && os::isLocal(file_, identity_);
    }
    Status status = -EINTR;
    while (status == -EINTR) {
      status = cancelled ? kCancelled : lockDescriptor(file_, range_, request);
    }
    return status;
  }

 private:
  os::Range range_;
};

}  // namespace kernlock

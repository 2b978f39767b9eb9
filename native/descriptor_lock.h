// A whole-file or range lock on a descriptor that the caller owns.
#pragma once

#include "lock.h"

namespace kernlock {

// A range that starts here stands for the whole-file lock.
constexpr int64_t kWholeFile = -1;

inline Status lockDescriptor(os::File file, os::Range range, Order order) {
  os::Range found;
  if (order.action == Action::kProbe) return os::probeRange(file, range, &found);
  bool wait = order.action == Action::kWait;
  return range.start == kWholeFile ? os::lockFile(file, order.mode, wait)
                                   : os::lockRange(file, range, order.mode, wait);
}

// Works on a duplicate: the caller may close the descriptor during a wait, and its number would
// then go to another file.
class DescriptorLock final : public Lock {
 public:
  DescriptorLock(os::File duplicate, os::Range range) : file_(duplicate), range_(range) {}
  ~DescriptorLock() override { close(); }

  Status perform(Order order) override {
    if (order.action == Action::kClose) return close();
    if (identity_.inode == 0) {
      local_ = os::identify(file_, &identity_) == kOk && os::isLocal(file_, identity_);
    }
    Status status = -EINTR;
    while (status == -EINTR) status = cancelled ? kCancelled : lockDescriptor(file_, range_, order);
    return status;
  }

  void undo() override { lockDescriptor(file_, range_, {Action::kTry, Mode::kUnlock, true}); }

 private:
  Status close() {
    if (file_ != os::kNoFile) os::close(file_);
    file_ = os::kNoFile;
    local_ = true;  // Nothing is left that could hang.
    return kOk;
  }

  os::File file_;
  os::Range range_;
};

}  // namespace kernlock

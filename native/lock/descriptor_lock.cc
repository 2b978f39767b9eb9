#include "descriptor_lock.h"

#include <utility>

namespace kernlock {
namespace {

// What this process has done with a descriptor's number. Numbers that share an entry only forgo
// undos.
struct Use {
  unsigned calls;  // Guarded by the mutex.
  std::atomic<unsigned> running;
  std::atomic<bool> mayHold;
};

Use& useOf(int descriptor) {
  static Use uses[1024];
  return uses[static_cast<unsigned>(descriptor) % 1024];
}

Status change(int descriptor, os::File file, os::Range range, Request request) {
  os::Range found;
  if (request.operation == Operation::kProbe) return os::probeRange(file, range, &found);
  if (range.start >= 0) return os::lockRange(file, range, request.mode, request.waits());
  Status status = os::lockFile(file, request.mode, request.waits());
  if (status == kOk) useOf(descriptor).mayHold = request.mode != Mode::kUnlock;
  return status;
}

unsigned countCall(const os::Exclusive&, int descriptor) { return ++useOf(descriptor).calls; }

}  // namespace

Status runOnDescriptor(int descriptor, os::Range range, Request request) {
  os::File file = os::borrow(descriptor);
  if (!os::isKnownLocal(file)) return kNeedsThread;
  countCall(os::Exclusive(), descriptor);
  return change(descriptor, file, range, request);
}

DescriptorLock::DescriptorLock(int descriptor, os::File duplicate, os::Range range)
    : descriptor_(descriptor), range_(range) {
  file_ = duplicate;
  os::Exclusive exclusive;
  callNumber_ = countCall(exclusive, descriptor);
  beganAlone_ = useOf(descriptor).running++ == 0;
  mayHaveHeldBefore_ = useOf(descriptor).mayHold;
}

DescriptorLock::~DescriptorLock() {
  useOf(descriptor_).running--;
  close();
}

Status DescriptorLock::perform(Request request) {
  if (request.operation == Operation::kRelease) return undo();
  if (request.operation == Operation::kClose) {
    close();
    return kOk;
  }
  if (identity_.inode == 0 && os::identify(file_, &identity_) == kOk) learnVolume();
  if (request.waits()) mayHaveHeldBefore_ = false;  // flock lets go before it waits.
  Status status = -EINTR;
  while (status == -EINTR) {
    status = cancelled ? kCancelled : apply(request);
  }
  isGranted_ = status == kOk && request.mode != Mode::kUnlock;
  return status;
}

Status DescriptorLock::apply(Request request) {
  if (!onSmb_ || request.operation == Operation::kProbe) {
    return change(descriptor_, file_, range_, request);
  }
  if (identity_.isDirectory) return kNotOnSmb;
  os::Microseconds start = os::now();
  do {
    Status status =
        os::smb::lockDescriptor(file_, range_, request.mode, request.manner & kForHeirs);
    if (status == kOk && range_.start < 0)
      useOf(descriptor_).mayHold = request.mode != Mode::kUnlock;
    if (status != kBusy || !request.waits()) return status;
    pauseForSmb(start);
  } while (!cancelled);
  return kCancelled;
}

void DescriptorLock::close() {
  if (onSmb_ && file_ != os::kNoFile) os::smb::closeDuplicate(std::exchange(file_, os::kNoFile));
  closeFile();
}

// An unlock of a range would also take the bytes that were held in it before.
Status DescriptorLock::undo() {
  os::Exclusive exclusive;
  bool isAlone = beganAlone_ && useOf(descriptor_).calls == callNumber_;
  if (!isGranted_ || !isAlone || mayHaveHeldBefore_ || range_.start >= 0) return kBusy;
  isGranted_ = false;
  return apply({Operation::kTry, Mode::kUnlock, 0});
}

}  // namespace kernlock

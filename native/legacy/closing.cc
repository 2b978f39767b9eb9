// Closing a descriptor without waiting for the disk. lib/legacy/bridge/closing.ts says why.
#include "../exports.h"
#include "../threads/pool.h"

namespace kernlock {
namespace {

// So that a slow disk can't make descriptors and threads pile up.
constexpr int kMostClosing = 4;
int closing = 0;  // Guarded by the mutex.

struct Closing final : Job {
  explicit Closing(os::File file) : file(file) {}
  void run(bool) override { os::close(file); }
  bool deliver(const os::Exclusive&) override {
    closing--;
    return false;
  }
  bool isCancelled() const override { return false; }
  bool isUrgent() const override { return false; }

  os::File file;
};

bool start(Closing* job) {
  os::Exclusive exclusive;
  bool isStarted = closing < kMostClosing && startJob(exclusive, job) == kOk;
  closing += isStarted;
  return isStarted;
}

// One call, so that a Worker that is terminated meanwhile can't leave the copy open.
void closeAside(const Call& call) {
  os::File copy;
  Status status = os::duplicate(os::borrow(integer(call[0])), &copy);
  napi_call_function(call.Env(), call.This(), call[1], 0, nullptr, nullptr);
  if (status != kOk) return;
  auto* job = new Closing(copy);
  if (start(job)) return;
  os::close(copy);
  delete job;
}

}  // namespace

void exportClosing(Napi::Object exports) { KERNLOCK_EXPORT(closeAside, nullptr); }

}  // namespace kernlock

// Closing a descriptor without waiting for the disk. OpenDirectory in lib/legacy/ says why.
#include <algorithm>

#include "../exports.h"
#include "../threads/pool.h"

namespace kernlock {
namespace {

// So that a slow disk can't make descriptors pile up.
constexpr int kMostQueued = 3;

// Guarded by the mutex.
os::File queue[kMostQueued];
int queued = 0;
bool isClosing = false;

// The oldest, so that a steady loop can't keep one open. Ends the run of closes if there is none.
bool takeNext(os::File* file) {
  os::Exclusive exclusive;
  isClosing = queued > 0;
  if (!isClosing) return false;
  *file = queue[0];
  std::copy(queue + 1, queue + queued, queue);
  queued--;
  return true;
}

// One thread serves them all, since a process may be allowed few.
struct Closing final : Job {
  void run(bool) override {
    for (os::File file; takeNext(&file);) os::close(file);
  }
  bool deliver(const os::Exclusive&) override { return false; }
  bool isCancelled() const override { return false; }
  bool isUrgent() const override { return false; }
};

bool enqueue(os::File file) {
  os::Exclusive exclusive;
  if (!isClosing) {
    auto* job = new Closing;
    isClosing = startJob(exclusive, job) == kOk;
    if (!isClosing) delete job;
  }
  if (!isClosing || queued == kMostQueued) return false;
  queue[queued++] = file;
  return true;
}

// One call, so that a Worker that is terminated meanwhile can't leave the copy open.
void closeAside(const Call& call) {
  os::File copy;
  Status status = os::duplicate(os::borrow(integer(call[0])), &copy);
  napi_call_function(call.Env(), call.This(), call[1], 0, nullptr, nullptr);
  if (status == kOk && !enqueue(copy)) os::close(copy);
}

}  // namespace

void exportClosing(Napi::Object exports) { KERNLOCK_EXPORT(closeAside, nullptr); }

}  // namespace kernlock

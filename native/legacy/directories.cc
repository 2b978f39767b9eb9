// What the bridge's directories need. Old code takes one whose mtime is old for a dead holder's,
// so a thread keeps them fresh. A timer won't do: a live holder may block its event loop.
#include <algorithm>

#include "../exports.h"

namespace kernlock {
namespace {

constexpr os::Microseconds kRefreshEvery = 250'000;

struct Refreshed {
  void* owner;  // The JavaScript thread, which keeps the directory open.
  os::File directory;
};

// Guarded by the mutex. Null while no thread refreshes.
std::vector<Refreshed>* refreshed = nullptr;

void* refresh(void*) {
  for (;;) {
    os::sleep(kRefreshEvery);
    // Each is touched through a copy, so that a hung mount never holds the mutex.
    for (size_t i = 0;; i++) {
      os::File copy;
      {
        os::Exclusive exclusive;
        if (refreshed->empty()) {
          delete refreshed;
          return refreshed = nullptr;
        }
        if (i >= refreshed->size()) break;
        if (os::duplicate((*refreshed)[i].directory, &copy) != kOk) continue;
      }
      os::touch(copy);
      os::close(copy);
    }
  }
}

// kNoFile stands for all of the owner's directories.
void forget(void* owner, os::File directory) {
  os::Exclusive exclusive;
  if (!refreshed) return;
  auto isMeant = [&](const Refreshed& entry) {
    return entry.owner == owner && (directory == os::kNoFile || entry.directory == directory);
  };
  refreshed->erase(std::remove_if(refreshed->begin(), refreshed->end(), isMeant), refreshed->end());
}

Napi::Value startRefreshing(const Call& call) {
  os::File directory = os::borrow(integer(call[0]));
  if (directory == os::kNoFile) return number(call, kHiddenDescriptors);
  os::Exclusive exclusive;
  if (!refreshed && os::startThread(refresh, nullptr) != kOk) return number(call, -EAGAIN);
  if (!refreshed) refreshed = new std::vector<Refreshed>;
  refreshed->push_back({call.Env(), directory});
  return number(call, kOk);
}

void stopRefreshing(const Call& call) { forget(call.Env(), os::borrow(integer(call[0]))); }

Napi::Value renameWithoutReplacing(const Call& call) {
  return number(call, os::renameWithoutReplacing(text(call[0]).data(), text(call[1]).data()));
}

}  // namespace

void exportLegacy(Napi::Object exports) {
  napi_env env = exports.Env();
  exports.Env().AddCleanupHook([env] { forget(env, os::kNoFile); });
  KERNLOCK_EXPORT(startRefreshing, nullptr);
  KERNLOCK_EXPORT(stopRefreshing, nullptr);
  KERNLOCK_EXPORT(renameWithoutReplacing, nullptr);
}

}  // namespace kernlock

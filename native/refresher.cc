#include "refresher.h"

#include <algorithm>

namespace kernlock {
namespace {

constexpr os::Microseconds kRefreshEvery = 250'000;

// Guarded by the mutex. Null while no thread refreshes.
std::vector<os::File>* directories = nullptr;

void* refresh(void*) {
  for (;;) {
    os::sleep(kRefreshEvery);
    // Each is touched through a copy, so that a hung mount never holds the mutex.
    for (size_t i = 0;; i++) {
      os::File copy;
      {
        os::Exclusive exclusive;
        if (directories->empty()) {
          delete directories;
          return directories = nullptr;
        }
        if (i >= directories->size()) break;
        if (os::duplicate((*directories)[i], &copy) != kOk) continue;
      }
      os::touch(copy);
      os::close(copy);
    }
  }
}

}  // namespace

Status startRefreshing(os::File directory) {
  os::Exclusive exclusive;
  if (!directories) {
    if (os::startThread(refresh, nullptr) != kOk) return -EAGAIN;
    directories = new std::vector<os::File>;
  }
  directories->push_back(directory);
  return kOk;
}

void stopRefreshing(os::File directory) {
  {
    os::Exclusive exclusive;
    directories->erase(std::find(directories->begin(), directories->end(), directory));
  }
  os::close(directory);
}

}  // namespace kernlock

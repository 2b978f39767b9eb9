// What the bridge's directories need where JavaScript can't run. Old code takes one whose mtime is
// old for a dead holder's, so a thread keeps them fresh: a live holder may block its event loop.
// And a Worker that is terminated runs no exit listener, so a hook removes them.
#include <algorithm>

#include "../exports.h"

namespace kernlock {
namespace {

constexpr os::Microseconds kRefreshEvery = 250'000;

struct Tended {
  os::File directory;  // The JavaScript thread keeps it open.
  Text path;
};

// Guarded by the mutex. Null while no thread refreshes.
std::vector<Tended*>* tended = nullptr;

void* refresh(void*) {
  for (;;) {
    os::sleep(kRefreshEvery);
    // Each is touched through a copy, so that a hung mount never holds the mutex.
    for (size_t i = 0;; i++) {
      os::File copy;
      {
        os::Exclusive exclusive;
        if (tended->empty()) {
          delete tended;
          return tended = nullptr;
        }
        if (i >= tended->size()) break;
        if (os::duplicate((*tended)[i]->directory, &copy) != kOk) continue;
      }
      os::touch(copy);
      os::close(copy);
    }
  }
}

// Takes an entry off the list, and gives it to the caller to delete.
Tended* withdraw(os::File directory) {
  os::Exclusive exclusive;
  if (!tended) return nullptr;
  auto found = std::find_if(tended->begin(), tended->end(),
                            [&](Tended* entry) { return entry->directory == directory; });
  if (found == tended->end()) return nullptr;
  Tended* entry = *found;
  tended->erase(found);
  return entry;
}

bool isNamed(os::File directory, const Text& path) {
  os::Identity own, found;
  return os::identify(directory, &own) == kOk && os::identify(path.data(), false, &found) == kOk &&
         found.inode == own.inode &&
         // Wine finds a handle's volume by its first name, and so gives none after a rename.
         (found.device == own.device || own.device == 0);
}

// Its pid file names a process that lives on, so old code would wait for ever.
void removeOrphan(void* argument) {
  Tended* entry = static_cast<Tended*>(argument);
  withdraw(entry->directory);
  if (isNamed(entry->directory, entry->path)) {
    Text pidFile = entry->path;
    pidFile.back() = os::kSeparator;
    pidFile.insert(pidFile.end(), {'p', 'i', 'd', '\0'});
    os::removeFile(pidFile.data());
    os::removeDirectory(entry->path.data());
  }
  delete entry;
}

Napi::Value startTending(const Call& call) {
  Text path = text(call[1]);
  os::File directory = os::borrow(integer(call[0]));
  if (directory == os::kNoFile) return number(call, kHiddenDescriptors);
  os::Exclusive exclusive;
  if (!tended && os::startThread(refresh, nullptr) != kOk) return number(call, -EAGAIN);
  if (!tended) tended = new std::vector<Tended*>;
  tended->push_back(new Tended{directory, std::move(path)});
  // Hooks run last to first, so this one runs while the side file is still locked.
  napi_add_env_cleanup_hook(call.Env(), removeOrphan, tended->back());
  return number(call, kOk);
}

void stopTending(const Call& call) {
  Tended* entry = withdraw(os::borrow(integer(call[0])));
  if (entry) napi_remove_env_cleanup_hook(call.Env(), removeOrphan, entry);
  delete entry;
}

Napi::Value isAt(const Call& call) {
  return Napi::Boolean::New(call.Env(), isNamed(os::borrow(integer(call[0])), text(call[1])));
}

Napi::Value modeOf(const Call& call) {
  os::Identity identity;
  os::identify(os::borrow(integer(call[0])), &identity);
  return number(call, static_cast<int>(identity.mode));
}

Napi::Value renameWithoutReplacing(const Call& call) {
  return number(call, os::renameWithoutReplacing(text(call[0]).data(), text(call[1]).data()));
}

}  // namespace

void exportLegacy(Napi::Object exports) {
  KERNLOCK_EXPORT(startTending, nullptr);
  KERNLOCK_EXPORT(stopTending, nullptr);
  KERNLOCK_EXPORT(isAt, nullptr);
  KERNLOCK_EXPORT(modeOf, nullptr);
  KERNLOCK_EXPORT(renameWithoutReplacing, nullptr);
}

}  // namespace kernlock

#include "linux_flocks.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>
#include <mutex>

#include "../model.h"
#include "vnode.h"

namespace model {
namespace {

// XNU needs no descriptor to lock a file, so the model keeps one back for when none is left.
std::mutex spareMutex;
int spare = eventfd(0, EFD_CLOEXEC);

int openEitherWay(const std::string& path) {
  constexpr int kQuietly = O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
  int file = open(path.c_str(), O_RDONLY | kQuietly);
  return file < 0 && errno == EACCES ? open(path.c_str(), O_WRONLY | kQuietly) : file;
}

// Gives what `use` makes of a new descriptor for the path.
template <class Use>
auto withOpened(const std::string& path, Use use) {
  std::lock_guard guard(spareMutex);
  int file = openEitherWay(path);
  bool usesSpare = file < 0 && errno == EMFILE;
  if (usesSpare) {
    close(spare);
    file = openEitherWay(path);
  }
  if (file < 0) unmodelled("a lock on a file that can't be opened again (%m)");
  auto result = use(file);
  close(file);
  if (usesSpare) spare = eventfd(0, EFD_CLOEXEC);
  return result;
}

// Takes a flock and drops it. Closing would not do: a child may have just been forked.
int touchFlock(int file, int how) { return flock(file, how) < 0 ? errno : flock(file, LOCK_UN); }

}  // namespace

int blockingFlock(int descriptor, int wanted) {
  return withOpened(linkTo(descriptor), [&](int file) {
    if (wanted == F_WRLCK && touchFlock(file, LOCK_EX | LOCK_NB) == 0) return F_UNLCK;
    if (touchFlock(file, LOCK_SH | LOCK_NB) != 0) return F_WRLCK;
    // An exclusive holder may have left between the two tries.
    return wanted == F_WRLCK && touchFlock(file, LOCK_EX | LOCK_NB) != 0 ? F_RDLCK : F_UNLCK;
  });
}

bool holdsSharedFlock(int descriptor) {
  return withOpened("/proc/self/fdinfo/" + std::to_string(descriptor), [](int file) {
    char text[512] = {};  // A flock is listed before any range.
    return read(file, text, sizeof text - 1) > 0 && strstr(text, "FLOCK  ADVISORY  READ");
  });
}

int awaitFlocks(int descriptor, int wanted) {
  int file = openEitherWay(linkTo(descriptor));
  if (file < 0) return pauseBriefly();
  int error = touchFlock(file, wanted == F_WRLCK ? LOCK_EX : LOCK_SH);
  close(file);
  return error;
}

int pauseBriefly() { return usleep(500) < 0 ? errno : 0; }

}  // namespace model

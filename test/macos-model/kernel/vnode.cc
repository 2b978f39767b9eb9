#include "vnode.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <climits>

#include "../model.h"

namespace model {
namespace {

constexpr size_t kTableSize = 16381;
constexpr int kPatienceSeconds = 30;
constexpr int kExitMicroseconds = 100'000;

}  // namespace

std::string linkTo(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

std::string pathOf(int descriptor) {
  char path[PATH_MAX];
  ssize_t length = readlink(linkTo(descriptor).c_str(), path, sizeof path);
  return std::string(path, length < 0 ? 0 : length);
}

bool isOnShare(const std::string& path) {
  return (path + "/").find("/" NO_RANGES_FOLDER "/") != std::string::npos;
}

bool isVnode(int descriptor, const struct stat& facts) {
  if (S_ISDIR(facts.st_mode)) return true;
  struct statfs volume;
  if (fstatfs(descriptor, &volume) < 0) return false;
  return volume.f_type != PIPEFS_MAGIC && volume.f_type != SOCKFS_MAGIC &&
         volume.f_type != ANON_INODE_FS_MAGIC;
}

struct VnodeLock::Shared {
  pthread_mutex_t mutex;
  uint64_t keyOfCountedLastByte;
};

// Mapped at load, before a test can use up the descriptors.
VnodeLock::Shared* const VnodeLock::table = mapTable();

VnodeLock::Shared* VnodeLock::mapTable() {
  constexpr size_t kBytes = kTableSize * sizeof(Shared);
  int file = open(MODEL_FOLDER "/vnodes", O_RDWR | O_CLOEXEC);
  flock(file, LOCK_EX);
  // The first process sets the table up, and marks that it has by one more byte.
  bool isNew = lseek(file, 0, SEEK_END) <= static_cast<off_t>(kBytes);
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) unmodelled("mapping the table of vnodes: %m");
  auto* entries = static_cast<Shared*>(memory);
  if (isNew) {
    ftruncate(file, kBytes);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    for (size_t i = 0; i < kTableSize; i++) pthread_mutex_init(&entries[i].mutex, &kind);
    ftruncate(file, kBytes + 1);
  }
  flock(file, LOCK_UN);
  close(file);
  return entries;
}

VnodeLock::VnodeLock(const struct stat& facts)
    : key_(facts.st_ino ^ facts.st_dev << 32), shared_(table[key_ % kTableSize]) {
  // Each wait is short: a waiter that is killed just as it is woken wakes no other.
  int error = ETIMEDOUT;
  for (int second = 0; error == ETIMEDOUT && second < kPatienceSeconds; second++) {
    timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    error = pthread_mutex_timedlock(&shared_.mutex, &deadline);
  }
  if (error == EOWNERDEAD) {
    // Linux frees the mutex of a killed process before it frees the flock of its last probe.
    usleep(kExitMicroseconds);
    error = pthread_mutex_consistent(&shared_.mutex);
  }
  if (error != 0) unmodelled("a process that stays stopped inside a lock call");
}

VnodeLock::~VnodeLock() { pthread_mutex_unlock(&shared_.mutex); }

void VnodeLock::noteLastByte(bool reachedByLength) {
  if (reachedByLength || isLastByteReachedByLength()) {
    shared_.keyOfCountedLastByte = reachedByLength ? key_ : 0;
  }
}

bool VnodeLock::isLastByteReachedByLength() const { return shared_.keyOfCountedLastByte == key_; }

}  // namespace model

// flock holds an inode, so deleting a lock file would admit a second holder on a new one. The guard
// holds the file's names too, as shared range locks on their directories. Each name has three
// bytes, at an offset hashed from it: one for writers, one for readers and one for waiters.
// Like the lock, the guard dies with its process and leaves nothing on disk.
#pragma once

#include <cstddef>

#include "../os/os.h"

namespace kernlock {

class NameGuard {
 public:
  NameGuard() = default;
  NameGuard(const NameGuard&) = delete;
  ~NameGuard() { close(); }

  // Guards the rest of `path` within the directory that its first `split` bytes name. A directory
  // that can't be read or locked is passed over: flock alone applies there.
  Status add(const char* path, size_t split);
  // Drops the names. Their directories stay open for add() to use again.
  void forget();
  void close();

  // Whether each directory is still the one at its path, and those passed over still can't be read.
  bool isCurrent() const;
  bool isLocal() const;

  // Takes the names, unless a holder that conflicts has one of them.
  bool claim(Mode mode);
  // Clears all of this guard's marks.
  void release();
  void markWaiting(bool waiting);

  bool conflicts(Mode mode) const;
  bool hasWaiter() const { return isMarked(kWaiter, 1); }

  size_t size() const { return count_; }
  os::File directory(size_t index) const { return names_[index].directory; }
  // Equal for equal names in one directory, however that is spelled.
  uint64_t key(size_t index) const;

 private:
  enum Byte { kWriter, kReader, kWaiter };

  // Each hold opens the directory for itself: a query ignores the locks of its own open file.
  struct Name {
    Text directoryPath;
    os::File directory = os::kNoFile;
    os::Identity directoryIdentity;
    bool local = false;
    int64_t offset = 0;
  };

  void mark(os::Range bytes, Mode mode);
  bool isMarked(Byte first, int count) const;

  std::vector<Name> names_;
  size_t count_ = 0;
  std::vector<Text> passedOver_;
  bool waiting_ = false;
};

}  // namespace kernlock

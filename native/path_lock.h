// The lock on a path: flock on the file that it names, and the guard on the name.
#pragma once

#include "lock.h"
#include "name_guard.h"

namespace kernlock {

class PathLock final : public Lock {
 public:
  // lib/core/codes.ts has the same list.
  enum Flag : unsigned {
    kLinksAreLocal = 1,  // Links may be followed on a JavaScript thread.
    kMayBeDirectory = 2,
    kMustExist = 4,
    kWritable = 8,
  };

  ~PathLock() override { close(); }

  // Points a lock that is not held at an absolute path. `paths` goes on, after each NUL, with the
  // spellings that a volume which folds case or Unicode form would take for the same name.
  // If `anchor` is not 0, the directory that so many bytes name guards the rest of the path too.
  void aim(const Text& paths, unsigned flags, size_t anchor);

  Status perform(Order order) override;
  void expectWait() override;
  void undo() override { release(); }
  bool isHeld() const override { return held_; }
  void addKeysTo(Fingerprint* fingerprint) const override;
  std::vector<os::File> files() const override;

 private:
  // A name in the chain of links. Links are known by their text: ext4 reuses inode numbers at once.
  struct Link {
    Text path;
    Text target;  // Empty for the last name, which is no link.
  };

  Status take(Order order);
  Status tryCurrentFile(Order order);
  Status lockFile(Mode mode, bool wait);
  void unlockFile();
  void pollGuard(Mode mode);
  void giveWay();
  Status probe(Order order);
  void release();

  Status open(Order order);
  Status openFile(Order order);
  Status guardNames();
  Status guardLinkTargets();
  bool isCurrent() const;
  void closeFile();
  void close();

  const char* path() const { return paths_.data(); }

  Text paths_;
  unsigned flags_ = 0;
  size_t anchor_ = 0;

  os::File file_ = os::kNoFile;
  bool isLink_ = false;
  size_t nameAt_ = 0;  // If not 0, the guard's first directory is so many bytes of the path.
  std::vector<Link> links_;
  NameGuard guard_;
  bool held_ = false;
  bool holdsLastByte_ = false;
  enum class Access { kRead, kWrite, kWriteRefused } access_ = Access::kRead;
};

}  // namespace kernlock

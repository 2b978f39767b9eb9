// The lock on a path: flock on the file that it names, and the guard on its names and paths.
#pragma once

#include "guard.h"
#include "lock.h"

namespace kernlock {

class PathLock final : public Lock {
 public:
  ~PathLock() override { close(); }

  // Points a lock that is not held at an absolute path. `paths` goes on, after each NUL, with the
  // spellings that a volume which folds case or Unicode form would take for the same name.
  // After two NULs may come an alias: a path that the caller has resolved, and that is guarded too.
  // If `anchor` is not 0, the directory that so many bytes name guards the rest of the path too.
  void aim(Text paths, unsigned opening, size_t anchor);

  Status perform(Request request) override;
  void expectWait(Mode mode) override;
  bool forfeit() override;
  // A number for the file and one for each name. Two spellings of one lock have some in common.
  std::vector<uint64_t> keys() const;
  std::vector<os::File> files() const;
  std::vector<Guard::Byte> heldBytes() const { return guard_.heldBytes(); }
  std::vector<Waiter> waiters() const { return guard_.waiters(Mode::kUnlock); }

 private:
  // A name in the chain of links. Links are known by their text: ext4 reuses inode numbers at once.
  struct Link {
    Text path;
    Text target;  // Empty for the last name, which is no link.
  };

  Status tryInTurn(Request request);
  Status waitInTurn(Request request);
  Status take(Request request);
  Status tryCurrentFile(Request request, bool* owesReadersATurn);
  Status lockFile(Mode mode, bool wait);
  Status lockOnSmb(Mode mode);
  void unlockFile();
  Status probe(Request request);
  void release();

  Waiter writerWhoseTurnItIs() const;
  bool isWritersTurn() const;
  void standBack();
  void standBackWithoutGuard();
  void giveWay(Mode toWhom);
  void awaitGuard(Mode mode);

  Status open(Request request);
  Status openFile(Request request);
  bool mayBeDeletedOnSmb(Status opened) const;
  Status reopenOnSmb(Request request, Status status);
  Status guardNames();
  Status guardName(const char* name);
  Status guardLinkTargets();
  bool namesThisFile(const char* spelling) const;
  bool isCurrent() const;
  void close();

  const char* path() const { return paths_.data(); }

  Text paths_;
  unsigned opening_ = 0;
  size_t anchor_ = 0;

  bool isLink_ = false;
  size_t nameAt_ = 0;  // If not 0, the guard's first folder is so many bytes of the path.
  std::vector<Link> links_;
  Guard guard_;
  bool held_ = false;
  bool holdsLastByte_ = false;
  enum class Access { kRead, kWrite, kWriteRefused } access_ = Access::kRead;
};

}  // namespace kernlock

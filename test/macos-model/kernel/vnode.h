// What the lock rules need to know of a file, and the mutex that makes each of their steps atomic.
#pragma once

#include <sys/stat.h>

#include <string>

namespace model {

std::string linkTo(int descriptor);
std::string pathOf(int descriptor);

// Whether the file lies under a folder that stands for an SMB share.
bool isOnShare(const std::string& path);

// False for pipes, sockets and event queues.
bool isVnode(int descriptor, const struct stat& facts);

// XNU's v_lock, which lf_advlock holds around each operation. Every process on the model shares it.
class VnodeLock {
 public:
  explicit VnodeLock(const struct stat& facts);
  VnodeLock(const VnodeLock&) = delete;
  ~VnodeLock();

  // XNU tells a range that runs to the end of any file from one whose length brings it to the last
  // byte. Linux does not, so the model notes which kind the file's latest such range was.
  void noteLastByte(bool reachedByLength);
  bool isLastByteReachedByLength() const;

 private:
  struct Shared;
  static Shared* const table;
  static Shared* mapTable();

  uint64_t key_;
  Shared& shared_;
};

}  // namespace model

// Where marks lie in a folder, and how they are found. docs/formats.md has the offsets.
#pragma once

#include "../os/os.h"
#include "hash.h"

namespace kernlock {

// A name has a byte for writers, one for readers and one for waiters.
constexpr int64_t kBytesPerName = 4, kWaiterByte = 2;
// A path has a block for writers and one for readers. In each, a mount namespace has two bytes:
// one for marks that all heed, and one for marks that only it does.
constexpr int64_t kNamespaces = 4096, kBytesPerBlock = 2 * kNamespaces;
constexpr int64_t kFirstPathByte = int64_t{1} << 62;
constexpr int kPathBits = 47;

inline int64_t nameOffset(Hash hash) {
  return static_cast<int64_t>(hash.value >> 4) * kBytesPerName;
}
inline int64_t pathOffset(Hash hash) {
  return kFirstPathByte + hash.top(kPathBits) * 2 * kBytesPerBlock;
}

// A query reports only one lock, so this asks again on either side of one that `isWanted` refuses.
template <typename Test>
bool findMark(os::File folder, int64_t first, int64_t last, const Test& isWanted) {
  for (os::Range found; first <= last; first = found.start + found.length) {
    if (os::probeRange(folder, {first, last - first + 1}, &found) != kBusyShared) return false;
    // A wider lock is another program's, on the folder itself.
    if (found.length < 1 || found.length > kBytesPerName) return false;
    if (isWanted(found.start) || findMark(folder, first, found.start - 1, isWanted)) return true;
    if (found.start > last - found.length) return false;
  }
  return false;
}

}  // namespace kernlock

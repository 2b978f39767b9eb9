// One wait for a path lock, as others see it. Its number is the offset of its mark, and says who
// waits and for what. Others give way to it, unless it is paused and could not use its turn.
#pragma once

#include <cstddef>

#include "../os/os.h"
#include "hash.h"

namespace kernlock {

struct Waiter {
  static constexpr size_t kMostListed = 1024;

  // A new wait of this process.
  static Waiter create(Mode mode);
  // Where the marks of those who wait for a name or path begin.
  static int64_t firstByte(Hash name);
  // The numbers of waits in this mode, or in any for kUnlock.
  static os::Range numbersOf(Mode mode);

  bool exists() const { return number >= 0; }
  bool isReader() const;
  // 0 if it is in another pid namespace.
  int pid() const;

  bool isPaused() const;
  // The lock stood free for so long, and it did not come. Enough of that counts as paused: a
  // frozen container, or a process in another pid namespace, shows in no other way.
  void noteAbsence(os::Microseconds duration) const;

  bool operator==(const Waiter& other) const { return number == other.number; }

  int64_t number = -1;
};

}  // namespace kernlock

// Letting others have their turn. The kernel only wakes a waiter: a process that locks again at
// once is there before it, and a new reader joins the readers whatever writer waits.
#include <algorithm>

#include "path_lock.h"

namespace kernlock {
namespace {

constexpr os::Microseconds kBriefPause = 50, kQuickestPoll = 200, kSlowestPoll = 4000;
// Longer than a poll, and bounded because the waiter may be paused.
constexpr os::Microseconds kLongestGiveWay = 5000;
// Bounded because the readers inside may be waiting for the one that stands back.
constexpr os::Microseconds kLongestStandBack = 10'000'000;
// A writer on Windows that leaves a free lock alone for so long is paused.
constexpr os::Microseconds kLongestAbsence = 50'000;

// No call sleeps on a mark, since that would take a write lock on a directory.
os::Microseconds pollSince(os::Microseconds start) {
  os::Microseconds pause = std::clamp((os::now() - start) / 16, kQuickestPoll, kSlowestPoll);
  os::sleep(pause);
  return pause;
}

}  // namespace

// Readers and writers alternate: one that finds a writer inside goes before the next writer.
Waiter PathLock::writerWhoseTurnItIs() const {
  Waiter writer = guard_.readyWaiter(Mode::kExclusive);
  return writer.exists() && !guard_.conflicts(Mode::kShared) ? writer : Waiter{};
}

bool PathLock::isWritersTurn() const {
  return writerWhoseTurnItIs().exists() || os::isAwaitedByWriter(file_);
}

void PathLock::standBack() {
  Waiter writer = writerWhoseTurnItIs();
  os::Microseconds start = os::now();
  while (writer.exists() && !cancelled && os::now() - start < kLongestStandBack) {
    os::Microseconds pause = pollSince(start);
    if (!guard_.conflicts(Mode::kExclusive)) writer.noteAbsence(pause);
    std::vector<Waiter> writers = guard_.waiters(Mode::kExclusive);
    if (!std::count(writers.begin(), writers.end(), writer)) return;
    if (writer.isPaused() || guard_.conflicts(Mode::kShared)) return;
  }
}

// The same on Windows, where the file itself tells who is inside and whether a writer waits.
void PathLock::standBackWithoutGuard() {
  os::Microseconds start = os::now(), stoodFree = 0;
  while (os::isAwaitedByWriter(file_) && !cancelled && os::now() - start < kLongestStandBack) {
    Status inside = os::guessHolder(file_);
    if (inside == kBusy || stoodFree >= kLongestAbsence) return;
    os::Microseconds pause = pollSince(start);
    if (inside == kOk) stoodFree += pause;
  }
}

// Pauses until somebody is in. Even if it sees no waiter, it pauses once.
void PathLock::giveWay(Mode toWhom) {
  os::Microseconds longest = toWhom == Mode::kShared ? os::kLongestForReaders : kLongestGiveWay;
  os::Microseconds end = os::now() + longest;
  for (;;) {
    os::sleep(kBriefPause);
    if (guard_.conflicts(Mode::kExclusive)) return;
    Waiter waiter = guard_.readyWaiter(toWhom);
    if (!waiter.exists()) return;
    if (os::now() >= end) return waiter.noteAbsence(longest);
  }
}

// For a holder that has a deleted or replaced file.
void PathLock::awaitGuard(Mode mode) {
  os::Microseconds start = os::now();
  do {
    pollSince(start);
  } while (!cancelled && guard_.conflicts(mode));
}

}  // namespace kernlock

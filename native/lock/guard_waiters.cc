// The marks of those who wait.
#include <algorithm>

#include "guard.h"
#include "marks.h"

namespace kernlock {

void Guard::markWaiting(Mode mode) {
  if (isWaiting() == (mode != Mode::kUnlock)) return;
  if (mode != Mode::kUnlock) waiter_ = Waiter::create(mode);
  Mode change = mode == Mode::kUnlock ? mode : Mode::kShared;
  for (const Mark& mark : marks_) {
    os::lockRange(fileOf(mark), {Waiter::firstByte(mark.hash) + waiter_.number, 1}, change, false);
    if (mark.kind != Mark::kName) continue;
    os::lockRange(fileOf(mark), {nameOffset(mark.hash) + kWaiterByte, 1}, change, false);
  }
  if (mode == Mode::kUnlock) waiter_ = {};
}

template <typename Test>
Waiter Guard::findWaiter(Mode mode, const Test& isWanted) const {
  os::Range numbers = Waiter::numbersOf(mode);
  for (const Mark& mark : marks_) {
    if (mark.kind == Mark::kPathInNamespace) continue;
    int64_t base = Waiter::firstByte(mark.hash), first = base + numbers.start;
    Waiter waiter;
    auto test = [&](int64_t byte) { return isWanted(waiter = {byte - base}); };
    if (findMark(fileOf(mark), first, first + (numbers.length - 1), test)) return waiter;
  }
  return {};
}

Waiter Guard::readyWaiter(Mode mode) const {
  return findWaiter(mode, [](Waiter waiter) { return !waiter.isPaused(); });
}

std::vector<Waiter> Guard::waiters(Mode mode) const {
  std::vector<Waiter> found;
  findWaiter(mode, [&](Waiter waiter) {
    if (!std::count(found.begin(), found.end(), waiter)) found.push_back(waiter);
    return found.size() >= Waiter::kMostListed;
  });
  return found;
}

}  // namespace kernlock
